{{/*
Hooks that only delete a rollout Job: Helm removes whatever has a hook's name before it creates the hook, and a Job of
zero completions is complete at once, with no pod.

Helm 3 cannot roll back to a revision whose Job still exists, as it does after an upgrade that failed early: "no Job
with the name ... found". So a revision erases its own Job before a rollback to it. Revision 1 cannot, because Argo CD
and kustomize always render that one and would see one name twice; later upgrades erase its Job for it,
except under Helm 4.2 and later, which does not need it.
An upgrade also erases its predecessor's Job, which Helm forgets if that revision failed.
*/}}
{{- define "chartsweep.rolloutErasers" }}
{{- $revisions := without (list (sub .revision 1 | int) .revision) 0 1 }}
{{- if and (gt .revision 1) (semverCompare "<4.2.0-0" .root.Capabilities.HelmVersion.Version) }}
  {{- $revisions = prepend $revisions 1 }}
{{- end }}
{{- range $revision := $revisions }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ printf "%s-%d" $.name $revision | quote }}
  namespace: {{ quote $.root.Release.Namespace }}
  labels: {{- include "chartsweep.labels" (dict "job" $) | nindent 4 }}
  annotations:
    helm.sh/hook: {{ ternary "pre-rollback" "pre-upgrade" (eq $revision $.revision) }}
    helm.sh/hook-weight: "-1000000"
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded,hook-failed
spec:
  completions: 0
  {{- /* Helm leaves it behind when it is killed, or cannot create a later hook. */}}
  ttlSecondsAfterFinished: 10
  {{- /* The real pod, so that it passes whatever admission policies the rollout Job passes. */}}
  template: {{- include "chartsweep.pod" $ | nindent 4 }}
{{- end }}
{{- end }}
