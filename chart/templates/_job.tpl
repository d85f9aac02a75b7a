{{/* The duration `value` in whole seconds. The program takes none above a week. */}}
{{- define "chartsweep-0.1.0.seconds" -}}
{{- $seconds := toDate "2006-01-02Z07:00" "1970-01-01Z" | mustDateModify .value | unixEpoch }}
{{- if gt (int64 $seconds) 604800 }}{{ fail (printf "chartsweep: %s is %s, and the limit is 168h." .path .value) }}{{ end }}
{{- $seconds -}}
{{- end }}

{{- define "chartsweep-0.1.0.timeoutSeconds" -}}
{{- include "chartsweep-0.1.0.seconds" (dict "path" "timeout" "value" .Values.timeout) -}}
{{- end }}

{{/* The deadlines nest: the run's, then 30 s to start the pod and tidy up, then the pod's grace period, then Helm's. */}}
{{- define "chartsweep-0.1.0.jobSpec" -}}
activeDeadlineSeconds: {{ include "chartsweep-0.1.0.timeoutSeconds" .root | add 30 }}
{{- if and .revision (not .hook) }}
{{- /* Only an indexed Job's completions may change. _rollout.tpl says why that matters. */}}
completionMode: Indexed
completions: {{ ternary 0 1 (hasKey . "erases") }}
parallelism: {{ ternary 0 1 (hasKey . "erases") }}
{{- end }}
backoffLimit: {{ int .root.Values.backoffLimit }}
podFailurePolicy:
  rules:
    - action: Ignore
      onPodConditions:
        - {type: DisruptionTarget, status: "True"}
    - action: FailJob
      onExitCodes: {containerName: chartsweep, operator: In, values: [2, 3]}
template: {{- include "chartsweep-0.1.0.pod" . | nindent 2 }}
{{- end }}

{{/* In mode `hooks`. A Job's pod cannot be changed: a hook is made anew each time, and any other Job needs a new name. */}}
{{- define "chartsweep-0.1.0.jobName" -}}
{{- if .hook }}
  {{- .name }}
{{- else }}
  {{- /* With a frozen revision only chance tells one upgrade from the next. */}}
  {{- $_ := set . "chance" (.chance | default (randNumeric 10)) }}
  {{- .name }}-{{ .revision | default .chance }}
{{- end }}
{{- end }}

{{- define "chartsweep-0.1.0.job" }}
{{- $spec := include "chartsweep-0.1.0.jobSpec" . }}
{{- $name := ternary (include "chartsweep-0.1.0.jobName" .) (printf "%s-%s" .name (sha256sum $spec | trunc 10)) (eq .root.Values.mode "hooks") }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ quote $name }}
  namespace: {{ quote .root.Release.Namespace }}
  labels: {{- include "chartsweep-0.1.0.labels" (dict "job" .) | nindent 4 }}
  {{- with include "chartsweep-0.1.0.jobAnnotations" . }}
  annotations: {{- . | nindent 4 }}
  {{- end }}
spec: {{- $spec | nindent 2 }}
{{- end }}

{{- define "chartsweep-0.1.0.cronJob" }}
---
apiVersion: batch/v1
kind: CronJob
metadata: {{- include "chartsweep-0.1.0.supportMetadata" (dict "job" . "name" .name "namespace" .root.Release.Namespace) | nindent 2 }}
spec:
  suspend: true
  {{- /* February 31: it does not start by itself even if someone resumes it. */}}
  schedule: 0 0 31 2 *
  jobTemplate:
    metadata:
      labels: {{- include "chartsweep-0.1.0.labels" (dict "job" .) | nindent 8 }}
      {{- with .root.Values.jobAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec: {{- include "chartsweep-0.1.0.jobSpec" . | nindent 6 }}
{{- end }}

{{- define "chartsweep-0.1.0.networkPolicy" }}
{{- if .root.Values.networkPolicy.enabled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "chartsweep-0.1.0.supportMetadata" (dict "job" . "name" .support.name "namespace" .root.Release.Namespace) | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      chartsweep/job: {{ quote .name }}
  policyTypes: [Egress]
  egress: {{- toYaml .root.Values.networkPolicy.egress | nindent 4 }}
{{- end }}
{{- end }}
