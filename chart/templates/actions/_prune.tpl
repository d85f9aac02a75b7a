{{- define "chartsweep.prune.events" }}post-install post-upgrade{{ end }}

{{- define "chartsweep.prune.rules" -}}
{{- $resources := .spec.resources | default (list "deployments.apps") }}
{{- include "chartsweep.selectionRules" (dict "job" .job "spec" .spec "resources" $resources "verb" "delete") }}
{{- if not (hasKey .spec "wanted") }}
  {{- include "chartsweep.prune.recordRules" . }}
{{- else if .spec.owner }}
  {{- $owner := .spec.owner }}
  {{- $namespace := include "chartsweep.ruleNamespace" (dict "job" .job "spec" .spec "resource" $owner.resource) }}
  {{- include "chartsweep.grant" (dict "job" .job "resource" $owner.resource "verbs" "get" "namespace" $namespace "names" (list $owner.name)) }}
{{- end }}
{{- end }}

{{/* A hook that knows its revision reads Helm's records by name, and needs no `list` on Secrets. */}}
{{- define "chartsweep.prune.recordRules" -}}
{{- $release := .job.root.Release }}
{{- $isOwn := has (include "chartsweep.text" .spec.release) (list "" $release.Name) }}
{{- $home := ternary "" (include "chartsweep.text" .spec.namespace) $isOwn | default $release.Namespace }}
{{- $rule := dict "job" .job "verbs" "get list" "resource" (print (.spec.driver | default "secret") "s") }}
{{- $_ := set $rule "namespace" (include "chartsweep.text" .spec.storageNamespace | default $home) }}
{{- if and $isOwn .job.revision }}
  {{- $names := list }}
  {{- range untilStep (sub .job.revision .job.chart.facts.revisionsBack | max 1 | int) (add .job.revision 2 | int) 1 }}
    {{- $names = append $names (printf "sh.helm.release.v1.%s.v%d" $release.Name .) }}
  {{- end }}
  {{- $_ := set (set $rule "verbs" "get") "names" $names }}
{{- end }}
{{- include "chartsweep.grant" $rule }}
{{- end }}
