{{- define "chartsweep.unstick.events" }}rollout{{ end }}

{{- define "chartsweep.unstick.rules" -}}
{{- include "chartsweep.selectionRules" (dict "job" .job "spec" .spec "resources" (list "statefulsets.apps")) }}
{{- include "chartsweep.grant" (dict "job" .job "resource" "pods" "verbs" "get list delete" "namespace" (include "chartsweep.namespaceOf" .)) }}
{{- end }}
