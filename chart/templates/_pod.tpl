{{- define "chartsweep-0.1.0.pod" -}}
{{- $values := .root.Values }}
{{- $extras := include "chartsweep-0.1.0.extras" . | fromJson -}}
metadata:
  labels: {{- include "chartsweep-0.1.0.labels" (dict "job" . "selectable" true "extra" $values.podLabels) | nindent 4 }}
  {{- with $values.podAnnotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  restartPolicy: Never
  serviceAccountName: {{ include "chartsweep-0.1.0.accountName" . | quote }}
  automountServiceAccountToken: true
  enableServiceLinks: false
  {{- /* After SIGTERM the program needs up to 18 s to release its holds and store its report. */}}
  terminationGracePeriodSeconds: 25
  {{- $optional := dict
    "imagePullSecrets" (include "chartsweep-0.1.0.pullSecrets" .root | fromJsonArray)
    "priorityClassName" (include "chartsweep-0.1.0.renderText" (dict "root" .root "path" "priorityClassName" "value" $values.priorityClassName))
    "securityContext" $values.podSecurityContext
    "volumes" $extras.volumes }}
  {{- if .hasNoPriority }}{{ $_ := unset $optional "priorityClassName" }}{{ end }}
  {{- include "chartsweep-0.1.0.whereSet" (merge $optional (pick $values "nodeSelector" "tolerations" "affinity")) | nindent 2 }}
  containers:
    - name: chartsweep
      image: {{ include "chartsweep-0.1.0.image" .root | quote }}
      imagePullPolicy: {{ $values.image.pullPolicy }}
      args:
        - run
        {{- with .event }}
        - --event={{ . }}
        {{- end }}
        - --release={{ .root.Release.Name }}
        - --copy={{ .chart.name }}
        {{- with .revision }}
        - --revision={{ . }}
        {{- end }}
        {{- range include "chartsweep-0.1.0.recordFlags" . | fromJsonArray }}
        - {{ . }}
        {{- end }}
        {{- with $values.rbac.optionalNamespaces }}
        - --optional-namespaces={{ join "," . }}
        {{- end }}
        {{- if .asksDeployer }}
        - --job={{ .name }}
        {{- end }}
        {{- if or .lacksKeda (and (not $values.rbac.create) (eq (toString $values.rbac.keda) "false")) }}
        - --no-keda-rbac
        {{- end }}
        {{- range .flags }}
        - {{ . }}
        {{- end }}
        - --namespace={{ .root.Release.Namespace }}
        {{- /* The Job's deadline counts the pod's start too, and reaching it would leave a rollback pending. */}}
        {{- $half := printf "%dms" (include "chartsweep-0.1.0.timeoutSeconds" .root | mul 500 | max 500) }}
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
        {{- with $extras.env }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
        {{- if and .removesParts (not .outlives) }}
        - name: CHARTSWEEP_OWN_OBJECTS
          value: {{ dict "namespace" .root.Release.Namespace "job" (include "chartsweep-0.1.0.jobName" .) "parts" .parts | toJson | quote }}
        {{- end }}
      terminationMessagePolicy: FallbackToLogsOnError
      {{- include "chartsweep-0.1.0.whereSet" (dict "resources" $values.resources "securityContext" $values.securityContext "volumeMounts" $extras.volumeMounts) | nindent 6 }}
{{- end }}

{{/* The entries of a map that are not empty, as YAML. */}}
{{- define "chartsweep-0.1.0.whereSet" -}}
{{- $set := dict }}
{{- range $key, $value := . }}{{ if $value }}{{ $_ := set $set $key $value }}{{ end }}{{ end }}
{{- with $set }}{{ toYaml . }}{{ end }}
{{- end }}

{{- define "chartsweep-0.1.0.accountName" -}}
{{- include "chartsweep-0.1.0.renderText" (dict "root" .root "path" "serviceAccount.name" "value" .root.Values.serviceAccount.name) | default .support.name }}
{{- end }}
