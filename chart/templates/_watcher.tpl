{{/*
The steps on `failure`, in mode `hooks`. Helm has no hook for them, so the pre hook leaves a watcher behind: a
ReplicaSet, which Helm does not wait for. src/failure-watcher/ is its program. Argo CD has a hook, and skips the watcher.

This adds `watcher` to the chart where one is due. The pre hook is its gate: it waits for the watcher, or is told why
there is none. A missing watcher is an error only if the plan itself asks for `failure`.
*/}}
{{- define "chartsweep-0.1.0.findWatcher" -}}
{{- $values := .root.Values }}{{ $failure := .jobs.failure }}
{{- $isInstall := and .root.Release.IsInstall (not $values.frozenRevision) }}
{{- /* An install that takes no hold has none to release, and it has nothing to follow up. */}}
{{- $isDue := or (not $isInstall) (has "pre-install" .holdEvents) (has "rollout" .holdEvents) (has "post-install" .holdEvents) }}
{{- $isRequired := false }}{{ $onlyFollowsUp := true }}
{{- range $failure.steps }}
  {{- if not (or .releasesHolds .facts.followsUp) }}{{ $isDue = true }}{{ end }}
  {{- if not (or .byDefault .facts.followsUp) }}{{ $isRequired = true }}{{ end }}
  {{- if not .facts.followsUp }}{{ $onlyFollowsUp = false }}{{ end }}
{{- end }}
{{- /* Roles that the user has written will lack the permissions of a watcher that the plan does not ask for. */}}
{{- $lacksRbac := not (or $values.rbac.create $isRequired) }}
{{- $unwatched := list (print "--unwatched=" (ternary "rbac" "frozen-revision" $lacksRbac)) }}

{{- if not $values.dryRun }}
  {{- /* Helm runs the pre-upgrade hook of an install only if the revision is frozen, and the values do not say so. */}}
  {{- if $isInstall }}{{ include "chartsweep-0.1.0.addJob" (dict "chart" . "event" "pre-upgrade" "flags" $unwatched) }}{{ end }}
  {{- $event := ternary "pre-install" "pre-upgrade" $isInstall }}
  {{- if and $isDue (or $lacksRbac $values.frozenRevision) }}
    {{- include "chartsweep-0.1.0.addJob" (dict "chart" . "event" $event "flags" $unwatched) }}
  {{- else if $isDue }}
    {{- include "chartsweep-0.1.0.addWatcher" (dict "chart" . "event" $event "isRequired" $isRequired) }}
  {{- end }}
{{- end }}

{{- /* Argo CD renders only installs, and Helm never runs a post-upgrade hook that only an install has. */}}
{{- if and $isInstall (not $lacksRbac) (not $onlyFollowsUp) }}
  {{- $_ := merge $failure (dict "hook" "post-upgrade" "asksDeployer" true "permissions" .facts.watcher.permissions) }}
{{- else }}
  {{- $_ := unset .jobs "failure" }}
{{- end }}
{{- end }}

{{/* The watcher is a job like any other, with the steps on `failure`. Its gate is the job of `event`. */}}
{{- define "chartsweep-0.1.0.addWatcher" -}}
{{- $chart := .chart }}{{ $root := $chart.root }}{{ $values := $root.Values }}{{ $facts := $chart.facts.watcher }}
{{- if not (or $values.rbac.create $values.serviceAccount.name) }}
  {{- fail "chartsweep: steps on failure need rbac.create or serviceAccount.name, since the watcher's own account has a new name in every revision." }}
{{- end }}

{{- /* `helm upgrade --reuse-values` gives no default for a value that the last revision's chart lacked. */}}
{{- $abandonAfter := $values.abandonAfter | default "30m" }}
{{- if le (include "chartsweep-0.1.0.seconds" (dict "path" "abandonAfter" "value" $abandonAfter) | int) $chart.timeoutSeconds }}
  {{- if .isRequired }}
    {{- fail (printf "chartsweep: abandonAfter (%s) must be longer than timeout (%s), or the watcher could give up an upgrade that is still in its pre hook. Keep it above Helm's --timeout too." $abandonAfter $values.timeout) }}
  {{- end }}
  {{- $abandonAfter = printf "%ds" (mul $chart.timeoutSeconds 2 | min 604800) }}
{{- end }}

{{- $revision := $chart.revision }}{{ $name := printf "%s-watcher-%d" $chart.name $revision }}
{{- include "chartsweep-0.1.0.addJob" (dict "chart" $chart "event" .event "flags" (list (print "--watcher=" $name))) }}
{{- $gate := get $chart.jobs .event }}
{{- $_ := merge $gate (dict "asksDeployer" (eq $revision 1) "permissions" $facts.gatePermissions "watcherName" $name "records" (list $revision)) }}

{{- $watcher := pick $chart.jobs.failure "chart" "root" "event" "revision" "steps" }}
{{- $_ := merge $watcher (dict "isWatcher" true "name" $name "hook" .event "phase" "Skip" "weight" (sub $gate.weight 2) "permissions" $facts.permissions) }}
{{- $_ := set $watcher "flags" (append $gate.flags (print "--abandon-after=" $abandonAfter)) }}
{{- $_ := set $watcher "records" (concat (untilStep 1 (min (add1 $facts.first) $revision | int) 1) (untilStep (max 1 (sub $revision 1) | int) (add $revision $facts.reach 1 | int) 1) | uniq) }}
{{- $_ := set $chart "watcher" $watcher }}
{{- end }}

{{/*
Helm cannot create a Role in a namespace that has gone. That would fail an uninstall, and leave a rollback pending for
good. So where a restore is on those events only by default, its job gets no Role in the other namespaces that the plan
stops things in. These are its `watchedNamespaces`: what is stopped there for an upgrade has a watcher until it is back,
and that watcher's RoleBindings serve the job too.
*/}}
{{- define "chartsweep-0.1.0.findWatchedNamespaces" -}}
{{- $chart := .chart }}{{ $values := .root.Values }}{{ $namespaces := list }}
{{- $isWatched := and $values.rbac.create (not $values.frozenRevision) (not $values.dryRun) (not (without $chart.holdEvents "pre-install" "pre-upgrade")) }}
{{- range .steps }}{{ $isWatched = and $isWatched .releasesHolds .byDefault (not .when) }}{{ end }}
{{- range $chart.steps }}
  {{- if and .takesHolds (not .kubeconfig) }}{{ $namespaces = append $namespaces (include "chartsweep-0.1.0.text" .spec.namespace) }}{{ end }}
{{- end }}
{{- range $values.rbac.extraRules }}{{ $namespaces = append $namespaces .namespace }}{{ end }}
{{- range concat (list .root.Release.Namespace $chart.storageNamespace) ($values.rbac.optionalNamespaces | default list) }}
  {{- $namespaces = without $namespaces . }}
{{- end }}
{{- /* Argo CD has no watcher, and renders with no cluster. */}}
{{- if and $isWatched (compact $namespaces) (include "chartsweep-0.1.0.seesCluster" $chart) }}
  {{- $_ := set . "watchedNamespaces" (compact $namespaces | uniq) }}
{{- end }}
{{- end }}

{{- define "chartsweep-0.1.0.watcher" }}
{{- include "chartsweep-0.1.0.support" . }}
{{- /* The ConfigMap comes before the other parts, so that it lists them even if Helm gets no further. */}}
{{- include "chartsweep-0.1.0.header" (dict "job" . "apiVersion" "v1" "kind" "ConfigMap" "shift" -1) }}
data:
  parts: {{ toJson .parts | quote }}
{{- include "chartsweep-0.1.0.header" (dict "job" . "apiVersion" "apps/v1" "kind" "ReplicaSet" "shift" 1 "selectable" true) }}
spec:
  replicas: 1
  selector:
    matchLabels:
      chartsweep/job: {{ quote .name }}
  template: {{- include "chartsweep-0.1.0.pod" . | nindent 4 }}
{{- end }}
