{{- define "chartsweep.deleteWebhookConfigurations.events" -}}
{{- if and .renamed (not .names) }}post-install post-upgrade{{ end }}
{{- end }}

{{- define "chartsweep.deleteWebhookConfigurations.rules" -}}
{{- $resources := list }}
{{- range list .spec.type | compact | default (list "mutating" "validating") }}
  {{- $resources = append $resources (print . "webhookconfigurations.admissionregistration.k8s.io") }}
{{- end }}
{{- $renamed := .spec.renamed | default dict }}
{{- $selection := dict "names" (concat (keys $renamed) (.spec.names | default list)) }}
{{- include "chartsweep.selectionRules" (dict "job" .job "spec" $selection "resources" $resources "verb" "delete") }}
{{- if $renamed }}
  {{- range $resources }}
    {{- include "chartsweep.grant" (dict "job" $.job "resource" . "verbs" "get" "names" (values $renamed)) }}
  {{- end }}
  {{- range append (.spec.backend | default "" | splitList "/" | initial) (include "chartsweep.namespaceOf" .) }}
    {{- include "chartsweep.grant" (dict "job" $.job "resource" "endpointslices.discovery.k8s.io" "verbs" "list" "namespace" .) }}
  {{- end }}
{{- end }}
{{- end }}
