{{/* Reads the actions' permissions from facts.json, as src/rbac/permissions.ts does. That file explains their form. */}}

{{/* Grants to `job` all that `step` needs. */}}
{{- define "chartsweep-0.1.0.grantStep" -}}
{{- $job := .job }}{{ $action := .step.facts }}
{{- $_ := set . "selections" (list .step.spec) }}
{{- if .step.releasesHolds }}{{ include "chartsweep-0.1.0.findRestoreSelections" . }}{{ end }}
{{- range .selections }}
  {{- $spec := set (omit .) "resources" (.resources | default $action.resources | default list) }}
  {{- $_ := set $spec "defaultResources" (not .resources) }}
  {{- range $action.permissions }}
    {{- $request := dict "job" $job "permission" . "spec" $spec }}
    {{- if or .for .within }}{{ include "chartsweep-0.1.0.narrowSpec" $request }}{{ end }}
    {{- if or (not $request.spec) (and .on (not (has $job.event .on))) (has $job.event .unlessOn) }}{{ continue }}{{ end }}
    {{- if and .keda (or $job.withoutKeda (not $job.chart.grantsKeda)) }}
      {{- $_ := set $job "lacksKeda" true }}
    {{- else if .of }}
      {{- include "chartsweep-0.1.0.grantPermission" $request }}
    {{- else if include "chartsweep-0.1.0.applies" (dict "of" . "spec" $spec) }}
      {{- include "chartsweep-0.1.0.grantRecords" (dict "job" $job "spec" (ternary $spec dict (not .on))) }}
    {{- end }}
  {{- end }}
{{- end }}
{{- end }}

{{/* Sets `selections` for a step that releases holds: its own selection, or else those of the steps that take them. */}}
{{- define "chartsweep-0.1.0.findRestoreSelections" -}}
{{- $spec := .step.spec }}{{ $facts := .job.chart.facts }}{{ $resources := .step.facts.resources }}{{ $selections := list }}{{ $ofFields := list }}
{{- range .job.chart.steps }}
  {{- if and .takesHolds (not .kubeconfig) }}
    {{- /* A namespace's labels may have changed since, so a namespaceSelector is not asked again. */}}
    {{- $selections = append $selections (set (omit .spec "namespaceSelector") "allNamespaces" (or .spec.allNamespaces .spec.namespaceSelector)) }}
    {{- if .spec.set }}
      {{- $own := list }}
      {{- range .spec.resources }}{{ if has . ($spec.resources | default (list .)) }}{{ $own = append $own . }}{{ end }}{{ end }}
      {{- if $own }}{{ $ofFields = append $ofFields (set (set (set (omit $spec) "resources" $own) "clusterScoped" .spec.clusterScoped) "fields" true) }}{{ end }}
    {{- else }}
      {{- $resources = concat $resources (.spec.resources | default list) }}
    {{- end }}
  {{- end }}
{{- end }}
{{- if or $spec.names $spec.selector $spec.all $spec.namespaceSelector $spec.allNamespaces $spec.fields (hasKey $spec "release") (hasKey $spec "namespace") (not $selections) }}
  {{- if not $selections }}{{ $resources = concat $resources $facts.pausable }}{{ end }}
  {{- $selections = prepend $ofFields (set (omit $spec) "resources" ($spec.resources | default $resources)) }}
  {{- $counted := list }}
  {{- range $spec.resources }}{{ if and $spec.fields (not (has . $facts.unscalable)) }}{{ $counted = append $counted . }}{{ end }}{{ end }}
  {{- if $counted }}{{ $selections = append $selections (set (omit $spec "fields") "resources" $counted) }}{{ end }}
{{- end }}
{{- $_ := set . "selections" $selections }}
{{- end }}

{{/* Replaces `spec` by the part of it that a `permission` with `for` or `within` is about. That may be empty. */}}
{{- define "chartsweep-0.1.0.narrowSpec" -}}
{{- $spec := .spec }}{{ $facts := .job.chart.facts }}{{ $part := dict }}
{{- with $within := .permission.within }}
  {{- with get $spec $within.field }}{{ $part = set (omit .) "resources" (.resources | default $within.resources) }}{{ end }}
{{- end }}
{{- with $for := .permission.for }}
  {{- $resources := list }}
  {{- range $spec.resources }}
    {{- $byFields := or $spec.set $spec.fields (has . $facts.unscalable) }}
    {{- $isNamespaced := dig . (not $spec.clusterScoped) $facts.namespaced }}
    {{- $matches := dict "counts" (not $byFields) "fields" $byFields "cluster-fields" (and $byFields (not $isNamespaced)) "namespaced" $isNamespaced }}
    {{- if get $matches $for }}{{ $resources = append $resources . }}{{ end }}
  {{- end }}
  {{- with $resources }}{{ $part = set (ternary dict (omit $spec) (eq $for "cluster-fields")) "resources" . }}{{ end }}
{{- end }}
{{- $_ := set . "spec" $part }}
{{- end }}

{{/* Grants to `job` what one `permission` asks for a step's `spec`. */}}
{{- define "chartsweep-0.1.0.grantPermission" -}}
{{- $permission := .permission }}{{ $spec := .spec }}{{ $namespaced := .job.chart.facts.namespaced }}
{{- $namespaces := list (include "chartsweep-0.1.0.text" $spec.namespace | default .job.root.Release.Namespace) }}
{{- if or $permission.everywhere $spec.allNamespaces $spec.namespaceSelector }}{{ $namespaces = list "" }}{{ end }}
{{- with $permission.in }}{{ $namespaces = get $spec . | toString | splitList "/" | initial }}{{ end }}
{{- $rule := dict "job" .job "verbs" $permission.verbs "names" (include "chartsweep-0.1.0.expand" (dict "words" $permission.names "spec" $spec) | fromJsonArray) }}
{{- range $resource := include "chartsweep-0.1.0.expand" (dict "words" $permission.of "spec" $spec) | fromJsonArray }}
  {{- $resource = include "chartsweep-0.1.0.text" . }}
  {{- if include "chartsweep-0.1.0.applies" (dict "of" $permission "spec" $spec "custom" (not (hasKey $namespaced $resource))) }}
    {{- $_ := set $rule "resource" (list $resource $permission.subresource | compact | join "/") }}
    {{- /* Only a built-in type's scope is known with no cluster. */}}
    {{- $isNamespaced := dig $resource (not $spec.clusterScoped) $namespaced }}
    {{- range $namespaces }}{{ include "chartsweep-0.1.0.grant" (set $rule "namespace" (ternary . "" $isNamespaced)) }}{{ end }}
  {{- end }}
{{- end }}
{{- end }}

{{/* Whether `of` is given, and its `if` and `unless` hold for `spec`. `custom` says that a type is not built in. */}}
{{- define "chartsweep-0.1.0.applies" -}}
{{- $applies := not (empty .of) }}
{{- range $word, $tests := pick (.of | default dict) "if" "unless" }}
  {{- range $test := $tests }}
    {{- $parts := splitList "=" $test }}
    {{- $value := dig (first $parts) false $.spec | toJson }}
    {{- $holds := not (has $value (list "false" "null")) }}
    {{- if rest $parts }}{{ $holds = regexMatch (printf `"(%s)"` (last $parts | replace "." "\\.")) $value }}{{ end }}
    {{- if contains "!=" $test }}
      {{- $holds = false }}
      {{- range get $.spec (first $parts | trimSuffix "!") }}{{ $holds = or $holds (not (has . (splitList "|" (last $parts)))) }}{{ end }}
    {{- end }}
    {{- if eq $test "custom" }}{{ $holds = $.custom }}{{ end }}
    {{- if eq $test "across" }}{{ $holds = not (empty (or $.spec.allNamespaces $.spec.namespaceSelector)) }}{{ end }}
    {{- if ne $holds (eq $word "if") }}{{ $applies = false }}{{ end }}
  {{- end }}
{{- end }}
{{- if $applies }}yes{{ end }}
{{- end }}

{{/* `words` as a JSON list, with each `$FIELD` replaced by what `spec` has there. */}}
{{- define "chartsweep-0.1.0.expand" -}}
{{- $values := list }}
{{- range $value := .words }}
  {{- $path := trimPrefix "$" . | splitList "." }}
  {{- if hasPrefix "$keys." . }}
    {{- $value = get $.spec (last $path) | default dict | keys }}
  {{- else if hasPrefix "$values." . }}
    {{- $value = get $.spec (last $path) | default dict | values }}
  {{- else if hasPrefix "$" . }}
    {{- $value = dig (last $path) list (ternary $.spec (get $.spec (first $path) | default dict) (empty (rest $path))) }}
  {{- end }}
  {{- $values = concat $values (ternary $value (list $value) (kindIs "slice" $value)) }}
{{- end }}
{{- toJson $values }}
{{- end }}
