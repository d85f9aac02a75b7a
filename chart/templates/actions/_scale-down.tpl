{{- define "chartsweep.scaleDown.events" }}pre-upgrade{{ end }}

{{- define "chartsweep.scaleDown.rules" -}}
{{- include "chartsweep.scalingRules" . }}
{{- include "chartsweep.grant" (dict "job" .job "resource" "pods" "verbs" "list" "namespace" (include "chartsweep.namespaceOf" .)) }}
{{- end }}
