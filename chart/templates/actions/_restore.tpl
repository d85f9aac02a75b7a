{{- define "chartsweep.restore.events" }}post-upgrade post-rollback{{ end }}

{{/* It covers its own selection, or else those of the plan's scale-downs, whatever their events. */}}
{{- define "chartsweep.restore.rules" -}}
{{- $scaleDowns := list }}
{{- $resources := .job.chart.facts.defaultWorkloads }}
{{- range .job.chart.steps }}
  {{- if and (eq .action "scaleDown") (not .kubeconfig) }}
    {{- $scaleDowns = append $scaleDowns .spec }}
    {{- $resources = concat $resources (.spec.resources | default list) }}
  {{- end }}
{{- end }}
{{- $spec := .spec }}
{{- if or $spec.names $spec.selector $spec.all $spec.namespaceSelector $spec.allNamespaces (hasKey $spec "release") (hasKey $spec "namespace") (not $scaleDowns) }}
  {{- include "chartsweep.scalingRules" (dict "job" .job "spec" (set (deepCopy $spec) "resources" ($spec.resources | default $resources))) }}
{{- else }}
  {{- range $scaleDowns }}
    {{- /* A namespace's labels may have changed since, so a namespaceSelector is not asked again. */}}
    {{- $place := set (omit . "namespaceSelector") "allNamespaces" (or .allNamespaces .namespaceSelector) }}
    {{- include "chartsweep.scalingRules" (dict "job" $.job "spec" $place) }}
  {{- end }}
{{- end }}
{{- end }}
