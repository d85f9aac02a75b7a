{{- define "chartsweep-0.1.0.pod" -}}
{{- $values := .root.Values }}
{{- $extras := include "chartsweep-0.1.0.extras" . | fromJson -}}
metadata:
  labels: {{- include "chartsweep-0.1.0.labels" (dict "job" . "selectable" true "extra" $values.podLabels) | nindent 4 }}
  {{- with $values.podAnnotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  restartPolicy: {{ if .isWatcher }}Always{{ else }}Never{{ end }}
  serviceAccountName: {{ .chart.account | default .support.name | quote }}
  automountServiceAccountToken: true
  enableServiceLinks: false
  {{- /* After SIGTERM the program needs up to 18 s to release its holds and store its report. */}}
  terminationGracePeriodSeconds: 25
  {{- $optional := dict
    "imagePullSecrets" .chart.pullSecrets
    "priorityClassName" (include "chartsweep-0.1.0.renderText" (dict "root" .root "path" "priorityClassName" "value" $values.priorityClassName))
    "securityContext" $values.podSecurityContext
    "volumes" $extras.volumes }}
  {{- if .withoutPriority }}{{ $_ := unset $optional "priorityClassName" }}{{ end }}
  {{- include "chartsweep-0.1.0.nonEmpty" (merge $optional (pick $values "nodeSelector" "tolerations" "affinity")) | nindent 2 }}
  containers:
    - name: chartsweep
      image: {{ quote .chart.image }}
      imagePullPolicy: {{ $values.image.pullPolicy }}
      args:
        - {{ if .isWatcher }}watch{{ else }}run{{ end }}
        {{- with .event }}
        - --event={{ . }}
        {{- end }}
        - --release={{ .root.Release.Name }}
        - --copy={{ .chart.name }}
        {{- if .revision }}
        - --revision={{ .revision }}
        {{- else if .hook }}
        - --hook
        {{- end }}
        {{- with .chart.storageNamespace }}
        - --storage-namespace={{ . }}
        {{- end }}
        {{- with $values.storageDriver }}
        - --storage-driver={{ . }}
        {{- end }}
        {{- if and (hasKey .chart "older") (not .erasesOn) }}
        - --older-revisions={{ join "," .chart.older | default "none" }}
        {{- end }}
        {{- with $values.rbac.optionalNamespaces }}
        - --optional-namespaces={{ join "," . }}
        {{- end }}
        {{- with .watchedNamespaces }}
        - --watched-namespaces={{ join "," . }}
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
        {{- $half := printf "%dms" (mul .chart.timeoutSeconds 500 | max 500) }}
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
        {{- if and .removesParts (not .isWatcher) }}
        - name: CHARTSWEEP_OWN_OBJECTS
          value: {{ dict "namespace" .root.Release.Namespace "job" .jobName "parts" .parts | toJson | quote }}
        {{- end }}
      terminationMessagePolicy: FallbackToLogsOnError
      {{- include "chartsweep-0.1.0.nonEmpty" (dict "resources" $values.resources "securityContext" $values.securityContext "volumeMounts" $extras.volumeMounts) | nindent 6 }}
{{- end }}

{{/* The entries of a map that are not empty, as YAML. */}}
{{- define "chartsweep-0.1.0.nonEmpty" -}}
{{- $set := dict }}
{{- range $key, $value := . }}{{ if $value }}{{ $_ := set $set $key $value }}{{ end }}{{ end }}
{{- with $set }}{{ toYaml . }}{{ end }}
{{- end }}

{{/*
A Job's `env`, `volumes` and `volumeMounts` from the values, as JSON.

Every Job gets the same values, but a Secret of the release exists neither before its install nor after its uninstall,
and a pod that needs it would wait for ever. So a Job waits only for the volumes that it uses, and on post-delete for
none: the program then says at once which file is missing.
*/}}
{{- define "chartsweep-0.1.0.extras" -}}
{{- $root := .root }}{{ $values := .root.Values }}
{{- $fields := include "chartsweep-0.1.0.render" (dict "root" $root "path" "" "value" (pick $values "extraVolumes" "extraVolumeMounts")) | fromJson }}
{{- $mounts := $fields.extraVolumeMounts | default list }}
{{- $isAfterUninstall := eq .event "post-delete" }}

{{- $paths := list }}
{{- range .steps }}{{ with include "chartsweep-0.1.0.text" .fields.kubeconfig }}{{ $paths = append $paths . }}{{ end }}{{ end }}
{{- $hasKubeconfig := $paths }}
{{- range .steps }}{{ $paths = concat $paths (.spec.files | default list | toStrings) }}{{ end }}
{{- $env := list }}
{{- range $index, $variable := deepCopy ($values.extraEnv | default list) }}
  {{- /* A plain `value` is not templated, since it may have braces of its own. */}}
  {{- with $variable.valueFrom }}
    {{- $source := include "chartsweep-0.1.0.render" (dict "root" $root "path" (printf "extraEnv[%d].valueFrom" $index) "value" .) | fromJson }}
    {{- if $isAfterUninstall }}{{ include "chartsweep-0.1.0.makeOptional" (pick $source "secretKeyRef" "configMapKeyRef") }}{{ end }}
    {{- $_ := set $variable "valueFrom" $source }}
  {{- end }}
  {{- $paths = concat $paths (include "chartsweep-0.1.0.text" $variable.value | splitList ":") }}
  {{- $env = append $env $variable }}
{{- end }}

{{- $used := dict }}
{{- range $mount := $mounts }}
  {{- range $paths }}
    {{- if hasPrefix (print (trimSuffix "/" (toString $mount.mountPath)) "/") (print (clean .) "/") }}{{ $_ := set $used $mount.name true }}{{ end }}
  {{- end }}
{{- end }}

{{- $volumes := list }}
{{- range $volume := $fields.extraVolumes }}
  {{- $isUsed := hasKey $used (toString $volume.name) }}
  {{- if or $isAfterUninstall (not $isUsed) }}
    {{- range append (dig "projected" "sources" list $volume) $volume }}
      {{- include "chartsweep-0.1.0.makeOptional" (pick . "secret" "configMap") }}
    {{- end }}
  {{- end }}
  {{- /* These cannot be optional. A kubeconfig may name files in any volume, so a Job that reads one keeps them. */}}
  {{- if and $isAfterUninstall (or $volume.persistentVolumeClaim $volume.csi) (not $isUsed) (not $hasKubeconfig) }}
    {{- range $mounts }}{{ if eq .name $volume.name }}{{ $mounts = without $mounts . }}{{ end }}{{ end }}
  {{- else }}
    {{- $volumes = append $volumes $volume }}
  {{- end }}
{{- end }}
{{- with .fileMaps }}
  {{- $sources := list }}
  {{- range . }}{{ $sources = append $sources (dict "configMap" (dict "name" .)) }}{{ end }}
  {{- $volumes = append $volumes (dict "name" "chartsweep-crds" "projected" (dict "sources" $sources)) }}
  {{- $mounts = append $mounts (dict "name" "chartsweep-crds" "mountPath" "/chartsweep/crds" "readOnly" true) }}
{{- end }}
{{- toJson (dict "env" $env "volumes" $volumes "volumeMounts" $mounts) }}
{{- end }}

{{/* Marks each reference in a map as optional, unless the user has said whether it is. */}}
{{- define "chartsweep-0.1.0.makeOptional" -}}
{{- range . }}{{ if not (hasKey . "optional") }}{{ $_ := set . "optional" true }}{{ end }}{{ end }}
{{- end }}
