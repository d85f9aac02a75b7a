{{/* Helm's records: the revision that Helm will give the next one, and which of them a Job may read. */}}

{{/*
Adds `storage`, `revision` and perhaps `older` to the chart's context. With no cluster the lookups find nothing, and a
hook whose number is wrong then refuses the steps that go by the records.
- An install is rendered as revision 1, and recorded after whatever `helm uninstall --keep-history` has left.
- After many failed upgrades the deployed revision is beyond a hook's reach, so `older` names those that may be it.
*/}}
{{- define "chartsweep-0.1.0.findRevision" -}}
{{- $root := .root }}{{ $values := $root.Values }}{{ $reach := .facts.reach }}{{ $rendered := int $root.Release.Revision }}
{{- $namespace := include "chartsweep-0.1.0.renderText" (dict "root" $root "path" "storageNamespace" "value" $values.storageNamespace) }}
{{- $_ := set (set . "revision" $rendered) "storage" (dict "namespace" $namespace "driver" ($values.storageDriver | default "")) }}
{{- if and (eq $values.mode "hooks") (not $values.frozenRevision) (include "chartsweep-0.1.0.goesByRecords" .) }}
  {{- $found := dict "chart" . }}
  {{- if and $root.Release.IsInstall (eq $rendered 1) }}
    {{- include "chartsweep-0.1.0.lookUpRecords" $found }}
    {{- range $found.records }}{{ $_ := set $ "revision" (add1 .version | max $.revision | int) }}{{ end }}
  {{- else if gt $rendered (add1 $reach.back) }}
    {{- include "chartsweep-0.1.0.lookUpRecords" (set $found "revision" (sub $rendered 1)) }}
    {{- if and $found.records (ne (first $found.records).status "deployed") }}
      {{- include "chartsweep-0.1.0.lookUpRecords" (unset $found "revision") }}
      {{- $by := dict "deployed" list "superseded" list }}
      {{- range $found.records }}
        {{- if hasKey $by .status }}{{ $_ := set $by .status (append (get $by .status) (printf "%010d" (atoi .version))) }}{{ end }}
      {{- end }}
      {{- $older := list }}
      {{- range $by.deployed | default $by.superseded | sortAlpha | reverse }}
        {{- if lt (len $older) (int $reach.older) }}{{ $older = append $older (atoi .) }}{{ end }}
      {{- end }}
      {{- /* A watcher may run its steps some revisions later, and reaches back from there. */}}
      {{- $isNear := and $by.deployed (ge (first $older) (sub $rendered (sub $reach.back .facts.watcher.reach))) }}
      {{- if not $isNear }}{{ $_ := set . "older" $older }}{{ end }}
    {{- end }}
  {{- end }}
{{- end }}
{{- end }}

{{/* Gives text if any step depends on the revision. */}}
{{- define "chartsweep-0.1.0.goesByRecords" -}}
{{- range .steps }}
  {{- if or .once (hasKey .when "fromVersion") (has "rollout" .events) (has "failure" .events) }}yes{{ end }}
  {{- range .facts.needs }}{{ if hasKey . "case" }}yes{{ end }}{{ end }}
{{- end }}
{{- end }}

{{/* Adds `records`: the labels of the release's records, or of that of `revision`, from the first driver that has any. */}}
{{- define "chartsweep-0.1.0.lookUpRecords" -}}
{{- $release := .chart.root.Release }}{{ $storage := .chart.storage }}{{ $records := list }}
{{- $name := "" }}{{ with .revision }}{{ $name = printf "sh.helm.release.v1.%s.v%d" $release.Name . }}{{ end }}
{{- /* A step may say where the records are, in place of the chart's values. */}}
{{- $place := dict }}
{{- range .chart.steps }}
  {{- if and (not .kubeconfig) (has (include "chartsweep-0.1.0.text" .spec.release) (list "" $release.Name)) }}
    {{- $_ := merge $place (pick .spec "storageNamespace" "driver") }}
  {{- end }}
  {{- $_ := merge $place (pick .when "storageNamespace" "driver") }}
{{- end }}
{{- $namespace := $storage.namespace | default (include "chartsweep-0.1.0.text" $place.storageNamespace) | default $release.Namespace }}
{{- range list ($storage.driver | default $place.driver) | compact | default (list "secret" "configmap") }}
  {{- if not $records }}
    {{- $found := lookup "v1" (ternary "Secret" "ConfigMap" (eq . "secret")) $namespace $name }}
    {{- range ternary ($found.items | default list) (list $found) (eq $name "") }}
      {{- $labels := dig "metadata" "labels" dict . }}
      {{- if and (eq (get $labels "owner") "helm") (eq (get $labels "name") $release.Name) }}
        {{- $records = append $records (dict "version" (get $labels "version") "status" (get $labels "status")) }}
      {{- end }}
    {{- end }}
  {{- end }}
{{- end }}
{{- $_ := set . "records" $records }}
{{- end }}

{{/* What a Job is told of the records besides its revision, as a JSON list. */}}
{{- define "chartsweep-0.1.0.recordFlags" -}}
{{- $flags := list }}
{{- if and .hook (not .revision) }}{{ $flags = append $flags "--hook" }}{{ end }}
{{- with .chart.storage.namespace }}{{ $flags = append $flags (print "--storage-namespace=" .) }}{{ end }}
{{- with .chart.storage.driver }}{{ $flags = append $flags (print "--storage-driver=" .) }}{{ end }}
{{- if and (hasKey .chart "older") (not .erases) }}
  {{- $flags = append $flags (print "--older-revisions=" (join "," .chart.older | default "none")) }}
{{- end }}
{{- toJson $flags }}
{{- end }}

{{/* A hook that knows its revision reads Helm's records by name, and needs no `list`. src/helm/storage.ts has the same reach. */}}
{{- define "chartsweep-0.1.0.grantRecords" -}}
{{- $release := .job.root.Release }}{{ $reach := .job.chart.facts.reach }}
{{- $isOwn := has (include "chartsweep-0.1.0.text" .spec.release) (list "" $release.Name) }}
{{- $home := ternary "" (include "chartsweep-0.1.0.text" .spec.namespace) $isOwn | default $release.Namespace }}
{{- $storage := ternary .job.chart.storage dict $isOwn }}
{{- $rule := dict "job" .job "verbs" "get list" }}
{{- $_ := set $rule "namespace" (include "chartsweep-0.1.0.text" .spec.storageNamespace | default $storage.namespace | default $home) }}
{{- if and $isOwn .job.revision }}
  {{- $names := list }}
  {{- $last := add .job.revision (ternary $reach.ahead 1 (has .job.event $reach.replayed)) }}
  {{- range concat (untilStep (sub .job.revision $reach.back | max 1 | int) (add1 $last | int) 1) (.job.chart.older | default list) }}
    {{- $names = append $names (printf "sh.helm.release.v1.%s.v%d" $release.Name .) }}
  {{- end }}
  {{- $_ := set (set $rule "verbs" "get") "names" $names }}
{{- end }}
{{- range list (.spec.driver | default $storage.driver) | compact | default (list "secret" "configmap") }}
  {{- include "chartsweep-0.1.0.grant" (set $rule "resource" (print . "s")) }}
{{- end }}
{{- end }}
