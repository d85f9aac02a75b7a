{{/*
The chart's one entry. Template names are global in a release, so where an umbrella has several versions of this chart,
any one's copy of this template serves them all. It therefore only finds the chart and calls that version's own `main`,
and it must keep doing exactly that. Every other name carries the version, which "npm run generate" writes in.

`chart` is this chart's context. Without it, `root` is a parent's, and `alias` the name of its dependency.
_caller.tpl reads the rest of a parent's call.
*/}}
{{- define "chartsweep.jobs" }}
{{- with .chart | default (get (.root.Subcharts | default dict) (.alias | default "chartsweep")) }}
{{- /* `helm package --version` and Flux change .Chart.Version, but not the names. */}}
{{- include (printf "chartsweep-%s.main" (.Files.Get "facts.json" | fromJson).version) (set (omit $ "chart") "chart" .) }}
{{- end }}
{{- end }}

{{- define "chartsweep-0.1.0.main" }}
{{- if not .own }}{{ include "chartsweep-0.1.0.readCall" . }}{{ end }}
{{- $root := .context | default .chart }}
{{- if and $root.Values.steps (ne (toString $root.Values.enabled) "false") }}
{{- $chart := dict "root" $root "facts" ($root.Files.Get "facts.json" | fromJson) "name" (include "chartsweep-0.1.0.name" $root) }}
{{- include "chartsweep-0.1.0.readPlan" $chart }}
{{- include "chartsweep-0.1.0.findJobs" $chart }}
{{- if and (eq $root.Values.mode "hooks") (hasKey $chart.jobs "post-delete") }}{{ include "chartsweep-0.1.0.judgePostDelete" $chart }}{{ end }}
{{- include "chartsweep-0.1.0.fileMaps" $chart }}
{{- with $chart.watcher }}{{ include "chartsweep-0.1.0.watcher" . }}{{ end }}
{{- range $job := $chart.jobs }}
{{- include "chartsweep-0.1.0.findSupport" $job }}
{{- include "chartsweep-0.1.0.rbac" $job }}
{{- include "chartsweep-0.1.0.networkPolicy" $job }}
{{- if eq $root.Values.mode "manual" }}
{{- include "chartsweep-0.1.0.cronJob" $job }}
{{- else }}
{{- include "chartsweep-0.1.0.job" $job }}
{{- end }}
{{- if and (eq $root.Values.mode "hooks") (eq $job.event "rollout") }}
{{- include "chartsweep-0.1.0.rolloutErasers" $job }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
