{{- define "chartsweep.timeoutSeconds" -}}
{{- toDate "2006-01-02Z07:00" "1970-01-01Z" | mustDateModify .Values.timeout | unixEpoch -}}
{{- end }}

{{/* The deadlines nest: the run's, then 30 s to start the pod and tidy up, then the pod's grace period, then Helm's. */}}
{{- define "chartsweep.jobSpec" -}}
activeDeadlineSeconds: {{ include "chartsweep.timeoutSeconds" .root | add 30 }}
backoffLimit: {{ int .root.Values.backoffLimit }}
podFailurePolicy:
  rules:
    - action: Ignore
      onPodConditions:
        - {type: DisruptionTarget, status: "True"}
    - action: FailJob
      onExitCodes: {containerName: chartsweep, operator: In, values: [2, 3]}
template: {{- include "chartsweep.pod" . | nindent 2 }}
{{- end }}

{{- define "chartsweep.job" }}
{{- $spec := include "chartsweep.jobSpec" . }}
{{- $name := .name }}
{{- $annotations := dict }}
{{- if .hook }}
  {{- $annotations = dict
    "helm.sh/hook" .hook
    "helm.sh/hook-weight" (toString .weight)
    "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded"
    "helm.sh/hook-output-log-policy" "hook-succeeded,hook-failed" }}
{{- else if .revision }}
  {{- /* A Job's pod cannot be changed, so each revision has its own. Argo CD knows only revision 1, and must replace it. */}}
  {{- $name = printf "%s-%d" .name .revision }}
  {{- $annotations = dict "argocd.argoproj.io/sync-options" "Force=true,Replace=true" }}
{{- else }}
  {{- $name = printf "%s-%s" .name (sha256sum $spec | trunc 10) }}
{{- end }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ quote $name }}
  namespace: {{ quote .root.Release.Namespace }}
  labels: {{- include "chartsweep.labels" (dict "job" .) | nindent 4 }}
  {{- with merge $annotations (.root.Values.jobAnnotations | default dict) }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec: {{- $spec | nindent 2 }}
{{- end }}

{{- define "chartsweep.cronJob" }}
---
apiVersion: batch/v1
kind: CronJob
metadata: {{- include "chartsweep.supportMetadata" (dict "job" . "name" .name "namespace" .root.Release.Namespace) | nindent 2 }}
spec:
  suspend: true
  {{- /* February 31: it does not start by itself even if someone resumes it. */}}
  schedule: 0 0 31 2 *
  jobTemplate:
    metadata:
      labels: {{- include "chartsweep.labels" (dict "job" .) | nindent 8 }}
      {{- with .root.Values.jobAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec: {{- include "chartsweep.jobSpec" . | nindent 6 }}
{{- end }}

{{- define "chartsweep.networkPolicy" }}
{{- if .root.Values.networkPolicy.enabled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "chartsweep.supportMetadata" (dict "job" . "name" .name "namespace" .root.Release.Namespace) | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      chartsweep/job: {{ quote .name }}
  policyTypes: [Egress]
  egress: {{- toYaml .root.Values.networkPolicy.egress | nindent 4 }}
{{- end }}
{{- end }}
