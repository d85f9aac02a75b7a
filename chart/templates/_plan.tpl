{{/* Adds to the chart's context `plan`, the JSON for the program, and `steps`, each with its action, that action's facts, its spec, its conditions and its events. */}}
{{- define "chartsweep-0.1.0.readPlan" -}}
{{- $fields := pick .root.Values "name" "restoreOnFailure" "protectedNamespaces" "steps" }}
{{- $plan := include "chartsweep-0.1.0.render" (dict "root" .root "path" "" "value" $fields) }}
{{- $parsed := fromJson $plan }}
{{- $storage := include "chartsweep-0.1.0.renderText" (dict "root" .root "path" "storageNamespace" "value" .root.Values.storageNamespace) }}
{{- $steps := list }}
{{- range $index, $fields := $parsed.steps }}
  {{- $step := dict "path" (printf "steps[%d]" $index) "kubeconfig" (hasKey $fields "kubeconfig") "kubeconfigPath" (include "chartsweep-0.1.0.text" $fields.kubeconfig) }}
  {{- /* 0 is a key like any other. */}}
  {{- $_ := set $step "once" (ne (dig "once" false $fields | toJson) "false") }}
  {{- range $action, $facts := $.facts.actions }}
    {{- if hasKey $fields $action }}
      {{- $_ := set $step "action" $action }}
      {{- $_ := set $step "facts" $facts }}
      {{- $_ := set $step "spec" (get $fields $action | default dict) }}
    {{- end }}
  {{- end }}
  {{- if and $storage (include "chartsweep-0.1.0.readsOwnRecords" (dict "root" $.root "step" $step)) }}
    {{- $_ := set $fields $step.action (merge $step.spec (dict "storageNamespace" $storage)) }}
  {{- end }}
  {{- $_ := set $step "when" ($fields.when | default dict) }}
  {{- if and $storage (hasKey $step.when "fromVersion") }}{{ $_ := merge $step.when (dict "storageNamespace" $storage) }}{{ end }}
  {{- $defaults := list }}
  {{- with $step.facts.defaultEvents }}
    {{- if include "chartsweep-0.1.0.applies" (dict "of" . "spec" $step.spec) }}{{ $defaults = .events }}{{ end }}
  {{- end }}
  {{- $_ := set $step "events" ($fields.events | default $defaults) }}
  {{- $_ := set $step "byDefault" (not $fields.events) }}
  {{- with $step.facts.extraEvents }}
    {{- if include "chartsweep-0.1.0.applies" (dict "of" . "spec" $step.spec) }}
      {{- $_ := set (set $step "events" (concat $step.events .events | uniq)) "byDefault" false }}
    {{- end }}
  {{- end }}
  {{- $_ := set $step "asksForFailure" (and (not $step.byDefault) (has "failure" $step.events)) }}
  {{- include "chartsweep-0.1.0.checkStep" (dict "chart" $ "step" $step "name" $fields.name) }}
  {{- $steps = append $steps $step }}
{{- end }}
{{- /* What a step stops for an install has to come back after it too. */}}
{{- $stopsForInstall := false }}
{{- range $steps }}{{ if and (eq (get .facts "holds") "takes") (or (has "pre-install" .events) (has "rollout" .events)) }}{{ $stopsForInstall = true }}{{ end }}{{ end }}
{{- range $index, $step := $steps }}
  {{- if and $stopsForInstall (eq (get .facts "holds") "releases") (not (index $parsed.steps $index).events) }}{{ $_ := set . "events" (append .events "post-install") }}{{ end }}
{{- end }}
{{- if $storage }}{{ $plan = toJson $parsed }}{{ end }}
{{- if gt (len $plan) 131000 }}
  {{- fail (printf "chartsweep: the plan has %d bytes, and an environment variable holds 128 KiB. Use selectors in place of long lists of names." (len $plan)) }}
{{- end }}
{{- $_ := set . "plan" $plan }}
{{- $_ := set . "steps" $steps }}
{{- end }}

{{/* Mistakes that the schema cannot see. The program checks the whole plan again. */}}
{{- define "chartsweep-0.1.0.checkStep" -}}
{{- $step := .step }}{{ $facts := .chart.facts }}
{{- if not (or $step.events (eq .chart.root.Values.mode "job")) }}
  {{- fail (printf "chartsweep: %s needs \"events\", since this %s has no default ones." $step.path $step.action) }}
{{- end }}
{{- if and $step.once (kindIs "invalid" .name) }}
  {{- fail (printf "chartsweep: %s.once needs the step to have a name." $step.path) }}
{{- end }}
{{- range $step.events }}
  {{- if not (has . $facts.events) }}
    {{- fail (printf "chartsweep: %s.events: %q is not one of %s." $step.path . (join ", " $facts.events)) }}
  {{- end }}
  {{- if has . (dig "neverOn" "events" list $step.facts) }}
    {{- fail (printf "chartsweep: %s: %s cannot run on %s: %s." $step.path $step.action . $step.facts.neverOn.why) }}
  {{- end }}
  {{- if and (hasSuffix "-rollback" .) (hasKey $step.when "fromVersion") }}
    {{- fail (printf "chartsweep: %s.when.fromVersion cannot be judged on %s: %s." $step.path . $facts.when.notOnRollback) }}
  {{- end }}
{{- end }}
{{- /* Helm fails on a range that it cannot read. */}}
{{- range list $step.when.fromVersion (dig "exists" "chartVersion" "" $step.when) (dig "absent" "chartVersion" "" $step.when) | compact }}
  {{- $_ := semverCompare (include "chartsweep-0.1.0.text" .) "1.0.0" }}
{{- end }}
{{- $resources := $step.spec.resources | default list }}
{{- range $facts.when.lookups }}{{ $resources = concat $resources (dig . "resources" list $step.when) }}{{ end }}
{{- range $resources }}
  {{- if not (or (hasKey $facts.namespaced .) (regexMatch "^[a-z0-9][-a-z0-9]*(\\.[a-z0-9][-a-z0-9]*)+$" .)) }}
    {{- fail (printf "chartsweep: %s: %q is not a resource. Write its lower-case plural and its API group, as in \"deployments.apps\"." $step.path .) }}
  {{- end }}
{{- end }}
{{- end }}
