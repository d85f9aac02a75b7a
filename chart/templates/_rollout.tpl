{{/*
Hooks that only delete a rollout Job: Helm removes whatever has a hook's name before it creates the hook, and a Job of
zero completions is complete at once, with no pod.

An upgrade first erases the rollout Jobs that it finds. If it then fails early, a rollback makes the target's Job anew,
and so runs it again. Before 4.2, Helm could not roll back at all while that Job exists: "no Job with the name ...
found". And every Helm forgets the Job of a revision that failed.

When Helm cannot create a later hook it leaves these behind, under the very name that a rollback needs.
- Helm 4.2 then patches what it finds. So an eraser differs from the Job that it erases only where a Job may change.
- Helm 3 fails. So a revision also erases its own Job before a rollback to it. That renders one name twice, which a
  post-renderer and werf reject, so it is only for Helm 3's own command line, which shows its hooks to neither.
  An install never does it, because `helm template` renders that for other tools.
*/}}
{{- define "chartsweep-0.1.0.rolloutErasers" }}
{{- if and .revision (gt (int .root.Release.Revision) 1) }}
{{- $own := printf "%s-%d" .name .revision }}
{{- $hooks := dict }}
{{- range (lookup "batch/v1" "Job" .root.Release.Namespace "").items }}
  {{- $isOurs := eq (dig "metadata" "labels" "chartsweep/job" "" .) $.name }}
  {{- if and $isOurs (regexMatch (printf "^%s-[0-9]+$" $.name) .metadata.name) (ne .metadata.name $own) }}
    {{- $_ := set $hooks .metadata.name "pre-upgrade" }}
  {{- end }}
{{- end }}
{{- if and (include "chartsweep-0.1.0.isHelmCommand" .root) (hasPrefix "v3." .root.Capabilities.HelmVersion.Version) }}
  {{- $_ := set $hooks $own "pre-rollback" }}
{{- end }}
{{- range $name, $hook := $hooks }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ quote $name }}
  namespace: {{ quote $.root.Release.Namespace }}
  labels: {{- include "chartsweep-0.1.0.labels" (dict "job" $) | nindent 4 }}
  annotations:
    helm.sh/hook: {{ $hook }}
    helm.sh/hook-weight: "-1000000"
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded,hook-failed
spec:
  {{- $erased := set (set (omit $ "revision") "revision" (splitList "-" $name | last | int)) "erases" true }}
  {{- /* Helm leaves it behind when it is killed, or cannot create a later hook. */}}
  ttlSecondsAfterFinished: 10
  {{- include "chartsweep-0.1.0.jobSpec" $erased | nindent 2 }}
{{- end }}
{{- end }}
{{- end }}
