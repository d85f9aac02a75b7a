{{/*
The steps on `failure`, in mode `hooks`. Helm has no hook for them, so the pre hook leaves a watcher behind: a
ReplicaSet, which Helm does not wait for. src/failure-watcher/ is its program. Argo CD has a hook, and skips the watcher.
*/}}

{{/*
Adds `watcher` to the chart's context where one is due. The pre hook is its gate: it waits for the watcher, or is told
why there is none. Only a step that `asksForFailure` makes a missing watcher an error.
*/}}
{{- define "chartsweep-0.1.0.findWatcher" -}}
{{- $root := .chart.root }}{{ $values := $root.Values }}{{ $jobs := .chart.jobs }}{{ $failure := $jobs.failure }}
{{- $isFirst := and $root.Release.IsInstall (not $values.frozenRevision) }}
{{- $isRequired := false }}

{{- /* An install that takes no hold has none to release. */}}
{{- $isDue := not $isFirst }}
{{- range $failure.steps }}
  {{- if ne (get .facts "holds") "releases" }}{{ $isDue = true }}{{ end }}
  {{- if .asksForFailure }}{{ $isRequired = true }}{{ end }}
{{- end }}
{{- range pick $jobs "pre-install" "rollout" "post-install" }}
  {{- range .steps }}{{ if eq (get .facts "holds") "takes" }}{{ $isDue = true }}{{ end }}{{ end }}
{{- end }}
{{- /* Roles that the user has written have none of the permissions that nobody has asked for. */}}
{{- $lacksRbac := not (or $values.rbac.create $isRequired) }}
{{- $noWatcher := ternary "rbac" "frozen-revision" $lacksRbac | print "--unwatched=" }}

{{- if not $values.dryRun }}
  {{- /* Helm runs the pre-upgrade hook of an install only if the revision is frozen, and nobody has said so. */}}
  {{- if $isFirst }}{{ include "chartsweep-0.1.0.findGate" (dict "chart" .chart "table" .table "event" "pre-upgrade" "flags" (list $noWatcher)) }}{{ end }}
  {{- $event := ternary "pre-install" "pre-upgrade" (not (not $isFirst)) }}
  {{- if and $isDue (or $lacksRbac $values.frozenRevision) }}
    {{- include "chartsweep-0.1.0.findGate" (dict "chart" .chart "table" .table "event" $event "flags" (list $noWatcher)) }}
  {{- else if $isDue }}
    {{- include "chartsweep-0.1.0.addWatcher" (dict "chart" .chart "table" .table "event" $event "isRequired" $isRequired) }}
  {{- end }}
{{- end }}

{{- /* Argo CD renders only installs, and Helm never runs a post-upgrade hook that only an install has. */}}
{{- if and $isFirst (not $lacksRbac) }}
  {{- $_ := merge $failure (dict "hook" "post-upgrade" "asksDeployer" true "needs" (dict "of" .chart.facts.watcher.syncFailPermissions "spec" dict)) }}
{{- else }}
  {{- $_ := unset $jobs "failure" }}
{{- end }}
{{- end }}

{{/* Gives the Job of `event` these `flags`. If the plan has no such Job, it adds one with no steps. */}}
{{- define "chartsweep-0.1.0.findGate" -}}
{{- if not (hasKey .chart.jobs .event) }}
  {{- include "chartsweep-0.1.0.addJob" (dict "chart" .chart "event" .event "row" (set (get .table .event) "argocd" "Skip") "steps" list) }}
{{- end }}
{{- $_ := set (get .chart.jobs .event) "flags" .flags }}
{{- end }}

{{- define "chartsweep-0.1.0.addWatcher" -}}
{{- $root := .chart.root }}{{ $values := $root.Values }}{{ $failure := .chart.jobs.failure }}
{{- if not (or $values.rbac.create $values.serviceAccount.name) }}
  {{- fail "chartsweep: steps on failure need rbac.create or serviceAccount.name, since the watcher's own account has a new name in every revision." }}
{{- end }}
{{- $name := printf "%s-watcher-%d" .chart.name $failure.revision }}
{{- $flags := list (print "--watcher=" $name) }}
{{- include "chartsweep-0.1.0.findGate" (set . "flags" $flags) }}

{{- $gate := get .chart.jobs .event }}
{{- $stores := ternary (list "secrets" "configmaps") (list (print .chart.storage.driver "s")) (empty .chart.storage.driver) }}
{{- $place := dict "note" $name "stores" $stores "storage" (print (.chart.storage.namespace | default $root.Release.Namespace) "/") }}
{{- $_ := set $gate "asksDeployer" (eq $gate.revision 1) }}
{{- $_ := set $gate "needs" (dict "of" .chart.facts.watcher.gatePermissions "spec" (merge (dict "records" (list (printf "sh.helm.release.v1.%s.v%d" $root.Release.Name $gate.revision))) $place)) }}
{{- $watcher := merge (dict "name" $name "hook" .event "phase" "Skip" "weight" (sub $gate.weight 2) "outlives" true) (pick $failure "event" "revision") }}
{{- $_ := set (set (set $watcher "chart" .chart) "root" $root) "steps" $failure.steps }}
{{- $_ := set $watcher "flags" (append $flags (print "--abandon-after=" (include "chartsweep-0.1.0.abandonAfter" .))) }}
{{- $_ := set $watcher "place" $place }}
{{- $_ := set .chart "watcher" $watcher }}
{{- end }}

{{/* A watcher must not give up an upgrade that is still in its pre hook. */}}
{{- define "chartsweep-0.1.0.abandonAfter" -}}
{{- $values := .chart.root.Values }}
{{- /* `helm upgrade --reuse-values` gives no default for a value that the last revision's chart lacked. */}}
{{- $patience := $values.abandonAfter | default "30m" }}
{{- $timeout := include "chartsweep-0.1.0.timeoutSeconds" .chart.root | int }}
{{- if gt (include "chartsweep-0.1.0.seconds" (dict "path" "abandonAfter" "value" $patience) | int) $timeout }}
  {{- $patience }}
{{- else if .isRequired }}
  {{- fail (printf "chartsweep: abandonAfter (%s) must be longer than timeout (%s), or the watcher could give up an upgrade that is still in its pre hook. Keep it above Helm's --timeout too." $patience $values.timeout) }}
{{- else }}
  {{- mul $timeout 2 | min 604800 }}s
{{- end }}
{{- end }}

{{- define "chartsweep-0.1.0.watcher" }}
{{- $root := .root }}{{ $facts := .chart.facts.watcher }}
{{- $records := list }}
{{- range concat (untilStep 1 (min (add1 $facts.first) .revision | int) 1) (untilStep .revision (add .revision $facts.reach 1 | int) 1) }}
  {{- $records = append $records (printf "sh.helm.release.v1.%s.v%d" $root.Release.Name .) }}
{{- end }}
{{- $_ := set . "needs" (dict "of" $facts.needs "spec" (set .place "records" $records)) }}
{{- include "chartsweep-0.1.0.findSupport" . }}
{{- $support := print (include "chartsweep-0.1.0.rbac" .) (include "chartsweep-0.1.0.networkPolicy" .) }}
{{- include "chartsweep-0.1.0.findParts" . }}
---
apiVersion: v1
kind: ConfigMap
{{- /* It comes before the rest, so that it lists them even if Helm gets no further. */}}
metadata: {{- include "chartsweep-0.1.0.supportMetadata" (dict "job" . "shift" -1 "name" .name "namespace" $root.Release.Namespace) | nindent 2 }}
data:
  parts: {{ toJson .parts | quote }}
{{- $support }}
{{- $pod := include "chartsweep-0.1.0.pod" . | fromYaml }}
{{- $container := first $pod.spec.containers }}
{{- $_ := set $container "args" (prepend (rest $container.args) "watch") }}
{{- $_ := set $pod.spec "restartPolicy" "Always" }}
---
apiVersion: apps/v1
kind: ReplicaSet
metadata: {{- include "chartsweep-0.1.0.supportMetadata" (dict "job" . "shift" 1 "selectable" true "name" .name "namespace" $root.Release.Namespace) | nindent 2 }}
spec:
  replicas: 1
  selector:
    matchLabels:
      chartsweep/job: {{ quote .name }}
  template: {{- toYaml $pod | nindent 4 }}
{{- end }}
