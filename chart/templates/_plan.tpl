{{/* Adds to the chart `plan`, the JSON for the program; `planName`; `steps`; and `holdEvents`, on which some step takes holds. */}}
{{- define "chartsweep-0.1.0.readPlan" -}}
{{- $plan := include "chartsweep-0.1.0.render" (dict "root" .root "path" "" "value" (pick .root.Values "name" "restoreOnFailure" "protectedNamespaces" "steps")) }}
{{- $parsed := fromJson $plan }}{{ $steps := list }}{{ $holdEvents := list }}
{{- range $index, $fields := $parsed.steps }}
  {{- $step := dict "path" (printf "steps[%d]" $index) "fields" $fields }}
  {{- include "chartsweep-0.1.0.readStep" (dict "chart" $ "step" $step) }}
  {{- include "chartsweep-0.1.0.checkStep" (dict "chart" $ "step" $step) }}
  {{- $steps = append $steps $step }}
  {{- if $step.takesHolds }}{{ $holdEvents = concat $holdEvents $step.events }}{{ end }}
{{- end }}
{{- /* What a step stops for an install has to come back after it too. */}}
{{- if or (has "pre-install" $holdEvents) (has "rollout" $holdEvents) }}
  {{- range $steps }}{{ if and .releasesHolds (not .fields.events) }}{{ $_ := set . "events" (append .events "post-install") }}{{ end }}{{ end }}
{{- end }}
{{- if .storageNamespace }}{{ $plan = toJson $parsed }}{{ end }}
{{- if gt (len $plan) 131000 }}
  {{- fail (printf "chartsweep: the plan has %d bytes, and an environment variable holds 128 KiB. Use selectors in place of long lists of names." (len $plan)) }}
{{- end }}
{{- $_ := merge . (dict "plan" $plan "planName" (include "chartsweep-0.1.0.text" $parsed.name) "steps" $steps "holdEvents" $holdEvents) }}
{{- end }}

{{/* Adds to a step what follows from its `fields`. `facts` are those of its action, and `spec` is the action's own fields. */}}
{{- define "chartsweep-0.1.0.readStep" -}}
{{- $step := .step }}{{ $fields := $step.fields }}
{{- range $action, $facts := .chart.facts.actions }}
  {{- if hasKey $fields $action }}
    {{- $_ := set (set (set $step "action" $action) "facts" $facts) "spec" (get $fields $action | default dict) }}
  {{- end }}
{{- end }}
{{- $_ := set $step "when" ($fields.when | default dict) }}
{{- range list $step.spec $step.when.exists $step.when.absent | compact }}
  {{- if .resources }}{{ $_ := set . "resources" (include "chartsweep-0.1.0.fullNames" (dict "names" .resources "facts" $.chart.facts) | fromJsonArray) }}{{ end }}
{{- end }}
{{- with dig "owner" dict $step.spec }}
  {{- $_ := set . "resource" (include "chartsweep-0.1.0.fullNames" (dict "names" (list .resource) "facts" $.chart.facts) | fromJsonArray | first) }}
{{- end }}
{{- $_ := set $step "kubeconfig" (hasKey $fields "kubeconfig") }}
{{- /* 0 is a key like any other. */}}
{{- $_ := set $step "once" (ne (dig "once" false $fields | toJson) "false") }}
{{- $_ := set $step "takesHolds" (eq (get $step.facts "holds") "takes") }}
{{- $_ := set $step "releasesHolds" (eq (get $step.facts "holds") "releases") }}

{{- $_ := set $step "isOwnRelease" (and (not $step.kubeconfig) (has (include "chartsweep-0.1.0.text" $step.spec.release) (list "" .chart.root.Release.Name))) }}
{{- range $step.facts.permissions }}
  {{- if and $step.isOwnRelease .case (not .on) (include "chartsweep-0.1.0.applies" (dict "of" . "spec" $step.spec)) }}{{ $_ := set $step "readsOwnRecords" true }}{{ end }}
{{- end }}
{{- with .chart.storageNamespace }}
  {{- if $step.readsOwnRecords }}{{ $_ := set $fields $step.action (merge $step.spec (dict "storageNamespace" .)) }}{{ end }}
  {{- if hasKey $step.when "fromVersion" }}{{ $_ := merge $step.when (dict "storageNamespace" .) }}{{ end }}
{{- end }}

{{- $events := $fields.events | default list }}{{ $byDefault := not $events }}
{{- if and $byDefault (include "chartsweep-0.1.0.applies" (dict "of" $step.facts.defaultEvents "spec" $step.spec)) }}
  {{- $events = $step.facts.defaultEvents.events }}
{{- end }}
{{- if include "chartsweep-0.1.0.applies" (dict "of" $step.facts.extraEvents "spec" $step.spec) }}
  {{- $events = concat $events $step.facts.extraEvents.events | uniq }}{{ $byDefault = false }}
{{- end }}
{{- $_ := set (set $step "events" $events) "byDefault" $byDefault }}
{{- /* It runs in an install or an upgrade that goes well. */}}
{{- $_ := set $step "isForward" (or (not $events) (without $events "pre-delete" "post-delete" "pre-rollback" "post-rollback" "failure")) }}
{{- end }}

{{/* `names` as JSON, with those of built-in types in full. A name may have any case, and may end in its group. */}}
{{- define "chartsweep-0.1.0.fullNames" -}}
{{- $full := list }}
{{- range $name := .names }}
  {{- $words := toString $name | lower | splitList "." }}{{ $builtIn := get $.facts.shortNames (first $words) }}
  {{- if and $builtIn (eq (rest $words | toJson) "[]" (splitList "." $builtIn | rest | toJson)) }}{{ $name = $builtIn }}{{ end }}
  {{- $full = append $full $name }}
{{- end }}
{{- toJson $full }}
{{- end }}

{{/* Mistakes that the schema cannot see. The program checks the whole plan again. */}}
{{- define "chartsweep-0.1.0.checkStep" -}}
{{- $step := .step }}{{ $facts := .chart.facts }}
{{- if not (or $step.events (eq .chart.root.Values.mode "job")) }}
  {{- fail (printf "chartsweep: %s needs \"events\", since this %s has no default ones." $step.path $step.action) }}
{{- end }}
{{- if and $step.once (kindIs "invalid" $step.fields.name) }}
  {{- fail (printf "chartsweep: %s.once needs the step to have a name." $step.path) }}
{{- end }}
{{- range $step.events }}
  {{- if not (has . $facts.events) }}
    {{- fail (printf "chartsweep: %s.events: %q is not one of %s." $step.path . (join ", " $facts.events)) }}
  {{- else if has . (dig "neverOn" "events" list $step.facts) }}
    {{- fail (printf "chartsweep: %s: %s cannot run on %s: %s." $step.path $step.action . $step.facts.neverOn.why) }}
  {{- else if and (hasSuffix "-rollback" .) (hasKey $step.when "fromVersion") }}
    {{- fail (printf "chartsweep: %s.when.fromVersion cannot be judged on %s: %s." $step.path . $facts.when.notOnRollback) }}
  {{- end }}
{{- end }}
{{- /* Helm fails on a range that it cannot read. */}}
{{- range list $step.when.fromVersion (dig "exists" "chartVersion" "" $step.when) (dig "absent" "chartVersion" "" $step.when) | compact }}
  {{- $_ := semverCompare (include "chartsweep-0.1.0.text" .) "1.0.0" }}
{{- end }}
{{- range concat ($step.spec.resources | default list) (dig "exists" "resources" list $step.when) (dig "absent" "resources" list $step.when) }}
  {{- if not (or (hasKey $facts.namespaced .) (regexMatch "^[a-z0-9][-a-z0-9]*(\\.[a-z0-9][-a-z0-9]*)+$" .)) }}
    {{- fail (printf "chartsweep: %s: %q is not a resource. For a custom type, write its lower-case plural and its API group, as in \"certificates.cert-manager.io\"." $step.path .) }}
  {{- end }}
{{- end }}
{{- end }}
