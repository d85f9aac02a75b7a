{{/*
The chart's one entry. Template names are global in a release, so where an umbrella has several versions of this chart,
any one's copy of this template serves them all. It therefore only finds the chart and calls that version's own `main`,
and it must keep doing exactly that. Every other name carries the version, which "npm run generate" writes in.

`chart` is this chart's Helm context. Without it, `root` is a parent's, and `alias` the name of its dependency.
*/}}
{{- define "chartsweep.jobs" }}
{{- with .chart | default (get (.root.Subcharts | default dict) (.alias | default "chartsweep")) }}
{{- /* `helm package --version` and Flux change .Chart.Version, but not the names. */}}
{{- include (printf "chartsweep-%s.main" (.Files.Get "facts.json" | fromJson).version) (set (omit $ "chart") "chart" .) }}
{{- end }}
{{- end }}

{{/*
A template can only return text, so those named `read...` and `find...` add fields to the dict that they are given: the
`chart`, or one of its `jobs`. Both have Helm's context as `root`. A template that answers a question gives text for yes.
*/}}
{{- define "chartsweep-0.1.0.main" }}
{{- if not .own }}{{ include "chartsweep-0.1.0.readCall" . }}{{ end }}
{{- $root := .context | default .chart }}
{{- if and $root.Values.steps (ne (toString $root.Values.enabled) "false") }}
  {{- $chart := dict "root" $root "facts" ($root.Files.Get "facts.json" | fromJson) "events" ($root.Files.Get "events.yaml" | fromYaml) }}
  {{- include "chartsweep-0.1.0.readValues" $chart }}
  {{- include "chartsweep-0.1.0.readPlan" $chart }}
  {{- include "chartsweep-0.1.0.findRevision" $chart }}
  {{- include "chartsweep-0.1.0.findJobs" $chart }}
  {{- include "chartsweep-0.1.0.fileMaps" $chart }}
  {{- with $chart.watcher }}{{ include "chartsweep-0.1.0.watcher" . }}{{ end }}
  {{- range $chart.jobs }}
    {{- include "chartsweep-0.1.0.support" . }}
    {{- if eq $root.Values.mode "manual" }}{{ include "chartsweep-0.1.0.cronJob" . }}{{ else }}{{ include "chartsweep-0.1.0.job" . }}{{ end }}
    {{- if eq .event "rollout" }}{{ include "chartsweep-0.1.0.rolloutErasers" . }}{{ end }}
  {{- end }}
{{- end }}
{{- end }}
