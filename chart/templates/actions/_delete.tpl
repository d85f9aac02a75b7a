{{- define "chartsweep.delete.events" }}{{ end }}

{{- define "chartsweep.delete.rules" -}}
{{- include "chartsweep.selectionRules" (dict "job" .job "spec" .spec "resources" .spec.resources "verb" "delete") }}
{{- end }}
