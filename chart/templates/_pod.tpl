{{- define "chartsweep.image" -}}
{{- $image := .Values.image }}
{{- $repository := required "chartsweep: image.repository is not set. Build the image from the project's Dockerfile, push it to a registry that the cluster can reach, and name it there." $image.repository }}
{{- with (.Values.global | default dict).imageRegistry }}
  {{- $repository = printf "%s/%s" (trimSuffix "/" .) (regexReplaceAll "^([^/]*[.:][^/]*|localhost)/" $repository "") }}
{{- end }}
{{- if $image.digest }}
  {{- printf "%s@%s" $repository $image.digest }}
{{- else }}
  {{- printf "%s:%s" $repository (include "chartsweep.text" $image.tag | default .Chart.AppVersion) }}
{{- end }}
{{- end }}

{{- define "chartsweep.pod" -}}
{{- $values := .root.Values -}}
metadata:
  labels: {{- include "chartsweep.labels" (dict "job" . "extra" $values.podLabels) | nindent 4 }}
  {{- with $values.podAnnotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  restartPolicy: Never
  serviceAccountName: {{ $values.serviceAccount.name | default .name | quote }}
  automountServiceAccountToken: true
  enableServiceLinks: false
  {{- /* After SIGTERM the program needs up to 18 s to release its holds and store its report. */}}
  terminationGracePeriodSeconds: 25
  {{- $secrets := list }}
  {{- range concat (($values.global | default dict).imagePullSecrets | default list) ($values.imagePullSecrets | default list) }}
    {{- $secrets = append $secrets (ternary . (dict "name" .) (kindIs "map" .)) }}
  {{- end }}
  {{- $optional := dict "imagePullSecrets" (uniq $secrets) "securityContext" $values.podSecurityContext "volumes" $values.extraVolumes }}
  {{- include "chartsweep.whereSet" (merge $optional (pick $values "nodeSelector" "tolerations" "affinity" "priorityClassName")) | nindent 2 }}
  containers:
    - name: chartsweep
      image: {{ include "chartsweep.image" .root | quote }}
      imagePullPolicy: {{ $values.image.pullPolicy }}
      args:
        - run
        {{- with .event }}
        - --event={{ . }}
        {{- end }}
        - --release={{ .root.Release.Name }}
        {{- with .revision }}
        - --revision={{ . }}
        {{- end }}
        - --namespace={{ .root.Release.Namespace }}
        {{- /* The Job's deadline counts the pod's start too, and reaching it would leave a rollback pending. */}}
        {{- $half := printf "%dms" (include "chartsweep.timeoutSeconds" .root | mul 500 | max 500) }}
        - --timeout={{ ternary $half $values.timeout (hasSuffix "-rollback" .event) }}
        - --output={{ $values.output }}
        - --log-level={{ $values.logLevel }}
        {{- if $values.dryRun }}
        - --dry-run
        {{- end }}
      env:
        - name: CHARTSWEEP_PLAN
          {{- /* The kubelet expands $(NAME), and turns $$ into $. */}}
          value: {{ .chart.plan | replace "$" "$$" | quote }}
        {{- with $values.extraEnv }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      terminationMessagePolicy: FallbackToLogsOnError
      {{- include "chartsweep.whereSet" (dict "resources" $values.resources "securityContext" $values.securityContext "volumeMounts" $values.extraVolumeMounts) | nindent 6 }}
{{- end }}

{{/* The entries of a map that are not empty, as YAML. */}}
{{- define "chartsweep.whereSet" -}}
{{- $set := dict }}
{{- range $key, $value := . }}{{ if $value }}{{ $_ := set $set $key $value }}{{ end }}{{ end }}
{{- with $set }}{{ toYaml . }}{{ end }}
{{- end }}
