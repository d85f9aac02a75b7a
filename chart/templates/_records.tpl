{{/*
Adds to the chart `revision`, the number that Helm will give the next record, and perhaps `older`. With no cluster the
lookups find nothing, and a hook whose number is wrong then refuses the steps that go by the records.
- An install is rendered as revision 1, and recorded after whatever `helm uninstall --keep-history` has left.
- After many failed upgrades the deployed revision is beyond a hook's reach, so `older` names those that may be it.
*/}}
{{- define "chartsweep-0.1.0.findRevision" -}}
{{- $values := .root.Values }}{{ $reach := .facts.reach }}{{ $rendered := int .root.Release.Revision }}{{ $matters := false }}
{{- $_ := set . "revision" $rendered }}
{{- range .steps }}
  {{- $matters = or $matters .once (hasKey .when "fromVersion") (has "rollout" .events) (has "failure" .events) }}
  {{- range .facts.permissions }}{{ $matters = or $matters .case }}{{ end }}
{{- end }}
{{- if and $matters (eq $values.mode "hooks") (not $values.frozenRevision) }}
  {{- $previous := list }}
  {{- if and .root.Release.IsInstall (eq $rendered 1) }}
    {{- range include "chartsweep-0.1.0.records" (dict "chart" .) | fromJsonArray }}{{ $_ := set $ "revision" (add1 .version | max $.revision | int) }}{{ end }}
  {{- else if gt $rendered (add1 $reach.back) }}
    {{- $previous = include "chartsweep-0.1.0.records" (dict "chart" . "revision" (sub $rendered 1)) | fromJsonArray }}
  {{- end }}
  {{- if and $previous (ne (first $previous).status "deployed") }}
    {{- $statuses := dict }}
    {{- range include "chartsweep-0.1.0.records" (dict "chart" .) | fromJsonArray }}{{ $_ := set $statuses .version .status }}{{ end }}
    {{- $status := ternary "deployed" "superseded" (has "deployed" (values $statuses)) }}
    {{- $older := list }}
    {{- range untilStep $rendered 0 -1 }}
      {{- if and (eq (get $statuses (toString .)) $status) (lt (len $older) (int $reach.older)) }}{{ $older = append $older . }}{{ end }}
    {{- end }}
    {{- /* A watcher may run its steps some revisions later, and reaches back from there. */}}
    {{- $isNear := and (eq $status "deployed") (ge (first $older) (sub $rendered (sub $reach.back .facts.watcher.reach))) }}
    {{- if not $isNear }}{{ $_ := set . "older" $older }}{{ end }}
  {{- end }}
{{- end }}
{{- end }}

{{/* The labels and `uid` of the release's records, or only of `revision`, as a JSON list. The first driver that has any counts. */}}
{{- define "chartsweep-0.1.0.records" -}}
{{- $release := .chart.root.Release }}{{ $records := list }}
{{- $name := "" }}{{ with .revision }}{{ $name = printf "sh.helm.release.v1.%s.v%d" $release.Name . }}{{ end }}
{{- /* A step may say where the records are, in place of the chart's values. */}}
{{- $place := dict }}
{{- range .chart.steps }}
  {{- if .isOwnRelease }}{{ $_ := merge $place (pick .spec "storageNamespace" "driver") }}{{ end }}
  {{- $_ := merge $place (pick .when "storageNamespace" "driver") }}
{{- end }}
{{- $namespace := .chart.storageNamespace | default (include "chartsweep-0.1.0.text" $place.storageNamespace) | default $release.Namespace }}
{{- range list (.chart.root.Values.storageDriver | default $place.driver) | compact | default (list "secret" "configmap") }}
  {{- $found := lookup "v1" (ternary "Secret" "ConfigMap" (eq . "secret")) $namespace $name }}
  {{- range ternary $found.items (list $found) (eq $name "") }}
    {{- $labels := dig "metadata" "labels" dict . }}
    {{- if and (eq (get $labels "owner") "helm") (eq (get $labels "name") $release.Name) }}
      {{- $records = append $records (set $labels "uid" .metadata.uid) }}
    {{- end }}
  {{- end }}
  {{- if $records }}{{ break }}{{ end }}
{{- end }}
{{- toJson $records }}
{{- end }}

{{/*
Lets `job` read the records that `spec` means, or only these `revisions`. A hook that knows its revision reads them by
name, and needs no `list`. src/helm/storage.ts has the same reach.
*/}}
{{- define "chartsweep-0.1.0.grantRecords" -}}
{{- $job := .job }}{{ $release := $job.root.Release }}{{ $reach := $job.chart.facts.reach }}
{{- $rule := dict "job" $job "verbs" (list "get" "list") }}
{{- $namespace := include "chartsweep-0.1.0.text" .spec.namespace }}{{ $driver := .spec.driver }}
{{- if has (include "chartsweep-0.1.0.text" .spec.release) (list "" $release.Name) }}
  {{- $namespace = $job.chart.storageNamespace }}{{ $driver = $driver | default $job.root.Values.storageDriver }}
  {{- with $job.revision }}
    {{- $last := add . (ternary $reach.ahead 1 (has $job.event $reach.replayed)) }}
    {{- $names := list }}
    {{- range $.revisions | default (concat (untilStep (sub . $reach.back | max 1 | int) (add1 $last | int) 1) ($job.chart.older | default list)) }}
      {{- $names = append $names (printf "sh.helm.release.v1.%s.v%d" $release.Name .) }}
    {{- end }}
    {{- $_ := set (set $rule "verbs" (list "get")) "names" $names }}
  {{- end }}
{{- end }}
{{- $_ := set $rule "namespace" (include "chartsweep-0.1.0.text" .spec.storageNamespace | default $namespace | default $release.Namespace) }}
{{- range list $driver | compact | default (list "secret" "configmap") }}{{ include "chartsweep-0.1.0.grant" (set $rule "resource" (print . "s")) }}{{ end }}
{{- end }}
