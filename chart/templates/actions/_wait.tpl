{{- define "chartsweep.wait.events" }}{{ end }}

{{- define "chartsweep.wait.rules" -}}
{{- include "chartsweep.selectionRules" (dict "job" .job "spec" .spec "resources" .spec.resources) }}
{{- end }}
