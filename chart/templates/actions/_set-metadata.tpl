{{- define "chartsweep.setMetadata.events" }}{{ end }}

{{- define "chartsweep.setMetadata.rules" -}}
{{- include "chartsweep.selectionRules" (dict "job" .job "spec" .spec "resources" .spec.resources "verb" "patch") }}
{{- end }}
