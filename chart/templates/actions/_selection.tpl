{{/*
Each action has a file here that mirrors its source: `.events` gives its default events from its spec, and `.rules`
grants what its `permissions` asks for, given `job` and `spec`. This file has what they share.
*/}}

{{/* The one namespace that a selection looks in. Empty when it looks across namespaces. */}}
{{- define "chartsweep.namespaceOf" -}}
{{- if not (or .spec.allNamespaces .spec.namespaceSelector) }}
  {{- include "chartsweep.text" .spec.namespace | default .job.root.Release.Namespace }}
{{- end }}
{{- end }}

{{/* Where a rule for `resource` belongs. Only a built-in type's scope is known with no cluster. */}}
{{- define "chartsweep.ruleNamespace" -}}
{{- if dig .resource (not .spec.clusterScoped) .job.chart.facts.namespaced }}{{ include "chartsweep.namespaceOf" . }}{{ end }}
{{- end }}

{{/* The rules to find a selection of `resources`, and to use `verb` on it. */}}
{{- define "chartsweep.selectionRules" -}}
{{- $byName := and .spec.names (include "chartsweep.namespaceOf" .) }}
{{- $verbs := list "get" (ternary "list" "" (empty $byName)) .verb | compact | join " " }}
{{- range .resources }}
  {{- $namespace := include "chartsweep.ruleNamespace" (dict "job" $.job "spec" $.spec "resource" .) }}
  {{- include "chartsweep.grant" (dict "job" $.job "resource" . "verbs" $verbs "namespace" $namespace "names" $.spec.names) }}
{{- end }}
{{- if .spec.namespaceSelector }}
  {{- include "chartsweep.grant" (dict "job" .job "resource" "namespaces" "verbs" "list") }}
{{- end }}
{{- end }}

{{/* What it takes to scale a selection either way, and to keep its holds. */}}
{{- define "chartsweep.scalingRules" -}}
{{- $facts := .job.chart.facts }}
{{- $namespace := include "chartsweep.namespaceOf" . }}
{{- $resources := .spec.resources | default $facts.defaultWorkloads }}
{{- include "chartsweep.selectionRules" (dict "job" .job "spec" .spec "resources" $resources) }}
{{- range $resources }}
  {{- $verbs := ternary "patch" "get patch" (hasKey $facts.namespaced .) }}
  {{- include "chartsweep.grant" (dict "job" $.job "resource" (print . "/scale") "verbs" $verbs "namespace" $namespace "names" $.spec.names) }}
{{- end }}
{{- $verbs := print "get create patch delete" (ternary " list" "" (empty $namespace)) }}
{{- include "chartsweep.grant" (dict "job" .job "resource" "configmaps" "verbs" $verbs "namespace" $namespace "names" (list $facts.state.holds)) }}
{{- include "chartsweep.grant" (dict "job" .job "resource" "scaledobjects.keda.sh" "verbs" "get list patch" "namespace" $namespace) }}
{{- end }}
