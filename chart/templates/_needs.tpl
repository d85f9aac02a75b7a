{{/* Reads the actions' needs from facts.json, as src/rbac/permissions.ts does. That file explains their form. */}}

{{/* Gives text if the `if` and `unless` of `of` hold for `spec`, and for `custom` where it is given. */}}
{{- define "chartsweep-0.1.0.applies" -}}
{{- $applies := true }}
{{- range $word, $wanted := dict "if" true "unless" false }}
  {{- range $test := get $.of $word | default list }}
    {{- $parts := splitList "=" $test }}
    {{- $value := dig (first $parts) false $.spec | toJson }}
    {{- $holds := not (has $value (list "false" "null")) }}
    {{- if rest $parts }}{{ $holds = regexMatch (printf `"(%s)"` (last $parts | replace "." "\\.")) $value }}{{ end }}
    {{- if eq $test "custom" }}{{ $holds = $.custom }}{{ end }}
    {{- if eq $test "across" }}{{ $holds = not (empty (or $.spec.allNamespaces $.spec.namespaceSelector)) }}{{ end }}
    {{- if ne $holds $wanted }}{{ $applies = false }}{{ end }}
  {{- end }}
{{- end }}
{{- if $applies }}yes{{ end }}
{{- end }}

{{/* Adds `values` to its argument: `words`, with each `$FIELD` replaced by what `spec` has there. */}}
{{- define "chartsweep-0.1.0.valuesOf" -}}
{{- $values := list }}
{{- range $word := .words }}
  {{- $value := $word }}
  {{- if hasPrefix "$" $word }}
    {{- $path := trimPrefix "$" $word | splitList "." }}
    {{- if has (first $path) (list "keys" "values") }}
      {{- $map := get $.spec (last $path) | default dict }}
      {{- $value = ternary (keys $map) (values $map) (eq (first $path) "keys") }}
    {{- else }}
      {{- $value = dig (last $path) list (ternary $.spec (get $.spec (first $path) | default dict) (empty (rest $path))) }}
    {{- end }}
  {{- end }}
  {{- $values = concat $values (ternary $value (list $value) (kindIs "slice" $value)) }}
{{- end }}
{{- $_ := set . "values" $values }}
{{- end }}

{{/* Adds `part`: what a `need` with `for` or `within` is about in a step's `spec`. It is empty if the step has no such part. */}}
{{- define "chartsweep-0.1.0.findPart" -}}
{{- $spec := .spec }}{{ $facts := .job.chart.facts }}{{ $part := dict }}
{{- with $within := .need.within }}
  {{- with get $spec $within.field }}{{ $part = set (omit .) "resources" (.resources | default $within.resources) }}{{ end }}
{{- end }}
{{- with $kind := .need.for }}
  {{- $resources := list }}
  {{- range $spec.resources }}
    {{- $byFields := not (empty (or $spec.set $spec.fields (and (hasKey $facts.namespaced .) (not (has . $facts.scalable))))) }}
    {{- $isLeftOut := and (eq $kind "cluster-fields") (dig . (not $spec.clusterScoped) $facts.namespaced) }}
    {{- if eq $kind "namespaced" }}{{ $byFields = dig . (not $spec.clusterScoped) $facts.namespaced }}{{ end }}
    {{- if and (eq $byFields (ne $kind "counts")) (not $isLeftOut) }}{{ $resources = append $resources . }}{{ end }}
  {{- end }}
  {{- with $resources }}{{ $part = set (ternary dict (omit $spec) (eq $kind "cluster-fields")) "resources" . }}{{ end }}
{{- end }}
{{- $_ := set . "part" $part }}
{{- end }}

{{/* Grants to `job` what one `need` asks for a step's `spec`. */}}
{{- define "chartsweep-0.1.0.grantNeed" -}}
{{- $need := .need }}{{ $spec := .spec }}{{ $namespaced := .job.chart.facts.namespaced }}
{{- $resources := dict "words" $need.of "spec" $spec }}
{{- $names := dict "words" $need.names "spec" $spec }}
{{- range list $resources $names }}{{ include "chartsweep-0.1.0.valuesOf" . }}{{ end }}
{{- $namespaces := list (include "chartsweep-0.1.0.text" $spec.namespace | default .job.root.Release.Namespace) }}
{{- if or $need.everywhere $spec.allNamespaces $spec.namespaceSelector }}{{ $namespaces = list "" }}{{ end }}
{{- with $need.in }}{{ $namespaces = get $spec . | toString | splitList "/" | initial }}{{ end }}
{{- range $resource := $resources.values }}
  {{- $resource = include "chartsweep-0.1.0.text" $resource }}
  {{- if include "chartsweep-0.1.0.applies" (dict "of" $need "spec" $spec "custom" (not (hasKey $namespaced $resource))) }}
    {{- range $namespace := $namespaces }}
      {{- $rule := dict "job" $.job "verbs" (join " " $need.verbs) "names" $names.values }}
      {{- $_ := set $rule "resource" (list $resource $need.subresource | compact | join "/") }}
      {{- /* Only a built-in type's scope is known with no cluster. */}}
      {{- if dig $resource (not $spec.clusterScoped) $namespaced }}{{ $_ := set $rule "namespace" $namespace }}{{ end }}
      {{- include "chartsweep-0.1.0.grant" $rule }}
    {{- end }}
  {{- end }}
{{- end }}
{{- end }}

{{/* Adds `places` for a step that releases holds: its own selection, or else those of the steps that take them. */}}
{{- define "chartsweep-0.1.0.findCoverage" -}}
{{- $spec := .step.spec }}{{ $resources := .step.facts.resources }}{{ $places := list }}{{ $ofFields := list }}
{{- range .job.chart.steps }}
  {{- if and (eq (get .facts "holds") "takes") (not .kubeconfig) }}
    {{- /* A namespace's labels may have changed since, so a namespaceSelector is not asked again. */}}
    {{- $places = append $places (set (omit .spec "namespaceSelector") "allNamespaces" (or .spec.allNamespaces .spec.namespaceSelector)) }}
    {{- if .spec.set }}
      {{- $own := list }}
      {{- range .spec.resources }}{{ if has . ($spec.resources | default (list .)) }}{{ $own = append $own . }}{{ end }}{{ end }}
      {{- if $own }}{{ $ofFields = append $ofFields (set (set (set (omit $spec) "resources" $own) "clusterScoped" .spec.clusterScoped) "fields" true) }}{{ end }}
    {{- else }}
      {{- $resources = concat $resources (.spec.resources | default list) }}
    {{- end }}
  {{- end }}
{{- end }}
{{- if or $spec.names $spec.selector $spec.all $spec.namespaceSelector $spec.allNamespaces $spec.fields (hasKey $spec "release") (hasKey $spec "namespace") (not $places) }}
  {{- if not $places }}{{ $resources = concat $resources .job.chart.facts.pausable }}{{ end }}
  {{- $places = prepend $ofFields (set (omit $spec) "resources" ($spec.resources | default $resources)) }}
  {{- $counted := list }}
  {{- range $spec.resources }}{{ if and $spec.fields (or (has . $.job.chart.facts.scalable) (not (hasKey $.job.chart.facts.namespaced .))) }}{{ $counted = append $counted . }}{{ end }}{{ end }}
  {{- if $counted }}{{ $places = append $places (set (omit $spec "fields") "resources" $counted) }}{{ end }}
{{- end }}
{{- $_ := set . "places" $places }}
{{- end }}

{{/* Grants to `job` all that `step` needs. */}}
{{- define "chartsweep-0.1.0.grantStep" -}}
{{- $action := .step.facts }}
{{- $_ := set . "places" (list .step.spec) }}
{{- if eq (get $action "holds") "releases" }}{{ include "chartsweep-0.1.0.findCoverage" . }}{{ end }}
{{- range $place := .places }}
  {{- $spec := set (omit $place) "resources" ($place.resources | default $action.resources | default list) }}
  {{- $_ := set $spec "defaultResources" (not $place.resources) }}
  {{- range $need := $action.needs }}
    {{- $asked := dict "job" $.job "need" $need "spec" $spec "part" $spec }}
    {{- if or $need.for $need.within }}{{ include "chartsweep-0.1.0.findPart" $asked }}{{ end }}
    {{- if not $asked.part }}
    {{- else if and $need.keda (or $.job.withoutKeda (not (include "chartsweep-0.1.0.grantsKeda" $.job.root))) }}
      {{- $_ := set $.job "lacksKeda" true }}
    {{- else if $need.of }}
      {{- include "chartsweep-0.1.0.grantNeed" (set $asked "spec" $asked.part) }}
    {{- else if and $need.on (not (has $.job.event $need.on)) }}
    {{- else if include "chartsweep-0.1.0.applies" (dict "of" $need "spec" $spec) }}
      {{- include "chartsweep-0.1.0.grantRecords" (dict "job" $.job "spec" (ternary $spec dict (not $need.on))) }}
    {{- end }}
  {{- end }}
{{- end }}
{{- end }}

{{/* Grants to `job` what it takes to judge the `when` of `step`. Helm's records are never on a second API server. */}}
{{- define "chartsweep-0.1.0.grantWhen" -}}
{{- $facts := .job.chart.facts.when }}{{ $when := .step.when }}
{{- range $key := ternary list $facts.lookups .step.kubeconfig }}
  {{- with get $when $key }}
    {{- include "chartsweep-0.1.0.grantStep" (dict "job" $.job "step" (dict "facts" $facts "spec" .)) }}
  {{- end }}
{{- end }}
{{- if hasKey $when "fromVersion" }}{{ include "chartsweep-0.1.0.grantRecords" (dict "job" .job "spec" $when) }}{{ end }}
{{- end }}

{{/*
Gives text if the roles are to have KEDA's rules. A namespace's admin cannot grant them, so `auto` leaves them out where
KEDA is known to be absent. Only a render that asked a cluster lists kinds among its API versions.
*/}}
{{- define "chartsweep-0.1.0.grantsKeda" -}}
{{- $served := .Capabilities.APIVersions }}
{{- $mayBeThere := or ($served.Has "keda.sh/v1alpha1") ($served.Has "keda.sh/v1alpha1/ScaledObject") (not ($served.Has "apps/v1/Deployment")) }}
{{- if kindIs "bool" .Values.rbac.keda }}
  {{- if .Values.rbac.keda }}yes{{ end }}
{{- else if $mayBeThere }}yes{{ end }}
{{- end }}

{{/* Gives text if a step goes by Helm's records of this very release. */}}
{{- define "chartsweep-0.1.0.readsOwnRecords" -}}
{{- if and (not .step.kubeconfig) (has (include "chartsweep-0.1.0.text" .step.spec.release) (list "" .root.Release.Name)) }}
  {{- range .step.facts.needs }}
    {{- if and .case (not .on) }}{{ include "chartsweep-0.1.0.applies" (dict "of" . "spec" $.step.spec) }}{{ end }}
  {{- end }}
{{- end }}
{{- end }}
