{{/*
The steps on `failure`, in mode `hooks`. Helm has no hook for them, so the pre hook leaves a watcher behind: a
ReplicaSet, which Helm does not wait for. src/watch/ is its program. Argo CD has a hook, and skips the watcher.
*/}}

{{/* Adds `watcher` to the chart's context where one is due, and makes sure of a pre hook that can wait for it. */}}
{{- define "chartsweep-0.1.0.findWatcher" -}}
{{- $root := .chart.root }}{{ $values := $root.Values }}{{ $jobs := .chart.jobs }}{{ $failure := $jobs.failure }}
{{- $isFirst := and $root.Release.IsInstall (not $values.frozenRevision) }}
{{- $event := ternary "pre-install" "pre-upgrade" (not (not $isFirst)) }}

{{- /* An install that takes no hold has none to release. */}}
{{- $isDue := not $isFirst }}
{{- range $failure.steps }}{{ if ne (get .facts "holds") "releases" }}{{ $isDue = true }}{{ end }}{{ end }}
{{- range pick $jobs "pre-install" "rollout" "post-install" }}
  {{- range .steps }}{{ if eq (get .facts "holds") "takes" }}{{ $isDue = true }}{{ end }}{{ end }}
{{- end }}

{{- if and $isDue (not $values.dryRun) }}
  {{- if not (hasKey $jobs $event) }}
    {{- include "chartsweep-0.1.0.addJob" (dict "chart" .chart "event" $event "row" (set (get .table $event) "argocd" "Skip") "steps" list) }}
  {{- end }}
  {{- $gate := get $jobs $event }}
  {{- $name := list .chart.name "watcher" $gate.revision | compact | join "-" }}
  {{- $storage := include "chartsweep-0.1.0.renderText" (dict "root" $root "path" "storageNamespace" "value" $values.storageNamespace) }}
  {{- $flags := list (print "--watcher=" $name) }}
  {{- $_ := set $gate "flags" $flags }}
  {{- if $gate.revision }}
    {{- if not (or $values.rbac.create $values.serviceAccount.name) }}
      {{- fail "chartsweep: steps on failure need rbac.create or serviceAccount.name, since the watcher's own account has a new name in every revision." }}
    {{- end }}
    {{- $place := dict "note" $name "storage" (print ($storage | default $root.Release.Namespace) "/") }}
    {{- $_ := set $gate "asksDeployer" (eq $gate.revision 1) }}
    {{- $_ := set $gate "needs" (dict "of" .chart.facts.watcher.gateNeeds "spec" (merge (dict "records" (list (printf "sh.helm.release.v1.%s.v%d" $root.Release.Name $gate.revision))) $place)) }}
    {{- $watcher := merge (dict "name" $name "hook" $event "phase" "Skip" "weight" (sub $gate.weight 2) "outlives" true) (pick $failure "event" "revision") }}
    {{- $_ := set (set (set $watcher "chart" .chart) "root" $root) "steps" $failure.steps }}
    {{- /* `helm upgrade --reuse-values` gives no default for a value that the last revision's chart lacked. */}}
    {{- $patience := $values.abandonAfter | default "30m" }}
    {{- if le (include "chartsweep-0.1.0.seconds" (dict "path" "abandonAfter" "value" $patience) | int) (include "chartsweep-0.1.0.timeoutSeconds" $root | int) }}
      {{- fail (printf "chartsweep: abandonAfter (%s) must be longer than timeout (%s), or the watcher could give up an upgrade that is still in its pre hook. Keep it above Helm's --timeout too." $patience $values.timeout) }}
    {{- end }}
    {{- $_ := set $watcher "flags" (append $flags (print "--abandon-after=" $patience)) }}
    {{- $_ := set $watcher "place" $place }}
    {{- $_ := set .chart "watcher" $watcher }}
  {{- end }}
{{- end }}

{{- /* Argo CD renders only installs, and Helm never runs a post-upgrade hook that only an install has. */}}
{{- if $isFirst }}
  {{- $_ := set $failure "hook" "post-upgrade" }}
{{- else }}
  {{- $_ := unset $jobs "failure" }}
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
