{{/* Helm's records: which of them a Job may read. src/helm/storage.ts has the same reach. */}}

{{/* A hook that knows its revision reads Helm's records by name, and needs no `list` on Secrets. */}}
{{- define "chartsweep-0.1.0.grantRecords" -}}
{{- $release := .job.root.Release }}{{ $reach := .job.chart.facts.reach }}
{{- $isOwn := has (include "chartsweep-0.1.0.text" .spec.release) (list "" $release.Name) }}
{{- $home := ternary "" (include "chartsweep-0.1.0.text" .spec.namespace) $isOwn | default $release.Namespace }}
{{- $rule := dict "job" .job "verbs" "get list" }}
{{- $_ := set $rule "namespace" (include "chartsweep-0.1.0.text" .spec.storageNamespace | default $home) }}
{{- if and $isOwn .job.revision }}
  {{- $names := list }}
  {{- $last := add .job.revision (ternary $reach.ahead 1 (has .job.event $reach.replayed)) }}
  {{- range untilStep (sub .job.revision $reach.back | max 1 | int) (add1 $last | int) 1 }}
    {{- $names = append $names (printf "sh.helm.release.v1.%s.v%d" $release.Name .) }}
  {{- end }}
  {{- $_ := set (set $rule "verbs" "get") "names" $names }}
{{- end }}
{{- range list .spec.driver | compact | default (list "secret" "configmap") }}
  {{- include "chartsweep-0.1.0.grant" (set $rule "resource" (print . "s")) }}
{{- end }}
{{- end }}
