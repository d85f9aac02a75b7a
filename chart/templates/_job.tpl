{{- define "chartsweep-0.1.0.job" }}
{{- $spec := include "chartsweep-0.1.0.jobSpec" . }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ ternary .jobName (printf "%s-%s" .name (sha256sum $spec | trunc 10)) (eq .root.Values.mode "hooks") | quote }}
  namespace: {{ quote .root.Release.Namespace }}
  labels: {{- include "chartsweep-0.1.0.labels" (dict "job" .) | nindent 4 }}
  {{- with include "chartsweep-0.1.0.jobAnnotations" . }}
  annotations: {{- . | nindent 4 }}
  {{- end }}
spec: {{- $spec | nindent 2 }}
{{- end }}

{{- define "chartsweep-0.1.0.cronJob" }}
{{- include "chartsweep-0.1.0.header" (dict "job" . "apiVersion" "batch/v1" "kind" "CronJob") }}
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

{{/* The deadlines nest: the run's, then 30 s to start the pod and tidy up, then the pod's grace period, then Helm's. */}}
{{- define "chartsweep-0.1.0.jobSpec" -}}
activeDeadlineSeconds: {{ add .chart.timeoutSeconds 30 }}
{{- if and .revision (not .hook) }}
{{- /* Only an indexed Job's completions may change, which an eraser needs. */}}
completionMode: Indexed
completions: {{ ternary 1 0 (empty .erasesOn) }}
parallelism: {{ ternary 1 0 (empty .erasesOn) }}
{{- end }}
{{- if .erasesOn }}
{{- /* Helm leaves an eraser behind when it is killed, or cannot create a later hook. */}}
ttlSecondsAfterFinished: 10
{{- else if and .root.Values.ttlSecondsAfterFinished (or .hook (ne .root.Values.mode "hooks")) }}
ttlSecondsAfterFinished: {{ int .root.Values.ttlSecondsAfterFinished }}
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

{{/* What tells each deployer when to run a Job and when to remove it. */}}
{{- define "chartsweep-0.1.0.jobAnnotations" -}}
{{- $values := .root.Values }}{{ $helm := dict }}{{ $argo := dict }}
{{- with .phase }}{{ $_ := set $argo "argocd.argoproj.io/hook" . }}{{ end }}
{{- if .hook }}
  {{- $policy := ternary "before-hook-creation,hook-succeeded" "before-hook-creation" (or (not $values.keepJobs) (not (empty .last))) }}
  {{- $helm = dict "helm.sh/hook" .hook "helm.sh/hook-weight" (toString .weight) "helm.sh/hook-delete-policy" $policy }}
  {{- /* This annotation crashes a program that embeds Helm and gives it nowhere to print. */}}
  {{- if or (eq $values.hookLogs "always") (and (ne $values.hookLogs "never") .chart.isHelmCommand) }}
    {{- $_ := set $helm "helm.sh/hook-output-log-policy" "hook-succeeded,hook-failed" }}
  {{- end }}
{{- else if .phase }}
  {{- $_ := set $argo "argocd.argoproj.io/hook-delete-policy" "BeforeHookCreation" }}
{{- end }}
{{- $all := merge $helm ($values.jobAnnotations | default dict) $argo }}
{{- with .erasesOn }}
  {{- $all = dict "helm.sh/hook" . "helm.sh/hook-weight" "-1000000" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded,hook-failed" }}
{{- end }}
{{- with $all }}{{ toYaml . }}{{ end }}
{{- end }}

{{/*
An eraser is a hook that only deletes a rollout Job: Helm removes whatever has a hook's name before it creates the hook,
and a Job of zero completions is complete at once, with no pod.

An upgrade first erases the rollout Jobs that it finds. If it then fails early, a rollback makes the target's Job anew,
and so runs it again. Before 4.2, Helm could not roll back at all while that Job exists: "no Job with the name ...
found". And every Helm forgets the Job of a revision that failed.

When Helm cannot create a later hook it leaves an eraser behind, under the very name that a rollback needs.
- Helm 4.2 then patches what it finds. So an eraser differs from the Job that it erases only where a Job may change.
- Helm 3 fails. So a revision also erases its own Job before a rollback to it. That renders one name twice, which a
  post-renderer and werf reject, so it is only for Helm 3's own command line, which shows its hooks to neither.
  An install never does it, because `helm template` renders that for other tools.
*/}}
{{- define "chartsweep-0.1.0.rolloutErasers" }}
{{- if and .revision (gt (int .root.Release.Revision) 1) }}
  {{- $events := dict }}
  {{- range (lookup "batch/v1" "Job" .root.Release.Namespace "").items }}
    {{- $isOurs := eq (dig "metadata" "labels" "chartsweep/job" "" .) $.name }}
    {{- if and $isOurs (regexMatch (printf "^%s-[0-9]+$" $.name) .metadata.name) (ne .metadata.name $.jobName) }}
      {{- $_ := set $events .metadata.name "pre-upgrade" }}
    {{- end }}
  {{- end }}
  {{- if and .chart.isHelmCommand (hasPrefix "v3." .root.Capabilities.HelmVersion.Version) }}{{ $_ := set $events .jobName "pre-rollback" }}{{ end }}
  {{- range $name, $event := $events }}
    {{- include "chartsweep-0.1.0.job" (mergeOverwrite (omit $) (dict "jobName" $name "revision" (splitList "-" $name | last | int) "erasesOn" $event)) }}
  {{- end }}
{{- end }}
{{- end }}
