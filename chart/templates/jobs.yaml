{{- if .Values.steps }}
{{- $chart := dict "root" . "facts" (.Files.Get "facts.json" | fromJson) "name" (include "chartsweep.name" .) }}
{{- include "chartsweep.readPlan" $chart }}
{{- include "chartsweep.findJobs" $chart }}
{{- range $job := $chart.jobs }}
{{- include "chartsweep.rbac" $job }}
{{- include "chartsweep.networkPolicy" $job }}
{{- if eq $.Values.mode "manual" }}
{{- include "chartsweep.cronJob" $job }}
{{- else }}
{{- include "chartsweep.job" $job }}
{{- end }}
{{- if and (eq $.Values.mode "hooks") (eq $job.event "rollout") }}
{{- include "chartsweep.rolloutErasers" $job }}
{{- end }}
{{- end }}
{{- end }}
