{{/*
The start of every name: the release, then the path to this chart, so that aliases and nested copies differ, and last
the parent's file that called chartsweep.jobs. It has at most 38 characters, because a CronJob's name has 52 and the longest suffix 14.
*/}}
{{- define "chartsweep-0.1.0.name" -}}
{{- $path := .Template.BasePath | trimSuffix "/templates" | splitList "/charts/" }}
{{- $full := prepend (rest $path | default $path) .Release.Name | uniq | join "-" }}
{{- with .Caller }}{{ $full = print $full "-" . }}{{ end }}
{{- $valid := regexReplaceAll "[^a-z0-9]+" (lower $full) "-" }}
{{- if and (eq $valid $full) (le (len $full) 38) }}
  {{- $full }}
{{- else }}
  {{- printf "%s-%s" (trunc 29 $valid | trimSuffix "-") (sha256sum $full | trunc 8) }}
{{- end }}
{{- end }}

{{/*
The guards and `wait` know chartsweep's own objects by the name label, so no alias or value changes it.

A pod or a ReplicaSet is `selectable`, and gets none of the labels that the release's own objects have. A Service would
send it traffic, a disruption budget would count it, and a Deployment would adopt the ReplicaSet and scale it to zero.
*/}}
{{- define "chartsweep-0.1.0.labels" -}}
{{- $root := .job.root }}
{{- $labels := merge (dict "app.kubernetes.io/name" "chartsweep" "chartsweep/release" $root.Release.Name "chartsweep/job" .job.name) (.extra | default dict) }}
{{- if not .selectable }}
  {{- $labels = merge $labels (dict "app.kubernetes.io/instance" $root.Release.Name) ($root.Values.commonLabels | default dict) }}
{{- end }}
{{- toYaml $labels }}
{{- end }}

{{/*
Starts the manifest of something that a `job` needs beside it, by default with the name of the job's `support` and in
the release's namespace. With a hook it is a hook too, made just before the Job, or `shift` weights from there. Helm
removes it once the event's hooks have passed, unless it `outlivesHooks`.
*/}}
{{- define "chartsweep-0.1.0.header" }}
{{- $support := .job.support }}
---
apiVersion: {{ .apiVersion }}
kind: {{ .kind }}
metadata:
  name: {{ .name | default $support.name | quote }}
  {{- with dig "namespace" .job.root.Release.Namespace . }}
  namespace: {{ quote . }}
  {{- end }}
  labels: {{- include "chartsweep-0.1.0.labels" (pick . "job" "selectable") | nindent 4 }}
  {{- $annotations := .annotations | default dict }}
  {{- if $support.hook }}
    {{- $_ := set $annotations "helm.sh/hook" $support.hook }}
    {{- $_ := set $annotations "helm.sh/hook-weight" (add $support.weight -1 (.shift | default 0) | toString) }}
    {{- $_ := set $annotations "helm.sh/hook-delete-policy" (ternary "before-hook-creation,hook-succeeded" "before-hook-creation" (not $support.outlivesHooks)) }}
    {{- with $support.phase }}{{ $_ := set $annotations "argocd.argoproj.io/hook" . }}{{ end }}
    {{- /* Argo CD goes by how the whole sync ended, which for this hook is never a success. */}}
    {{- if eq $support.phase "SyncFail" }}{{ $_ := set $annotations "argocd.argoproj.io/hook-delete-policy" "BeforeHookCreation,HookFailed" }}{{ end }}
  {{- end }}
  {{- with $annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}
