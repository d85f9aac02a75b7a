{{/*
A Job's or a watcher's parts are the objects made for it. In mode `hooks` it removes them itself when its run ends, as
src/failure-watcher/parts.ts describes, since no deployer does so after every ending.
*/}}

{{/*
Adds `support` to a job: the name, and how the deployers treat its account, roles and NetworkPolicy. Adds `removesParts`.

Those of the rollout Job are hooks, so that the release does not miss them once they have gone. They come after every
other pre hook, whose failure would leave them unused, and Helm must not remove them before the Job has run. Their
name is not the Job's, which an earlier revision's manifest may have: Helm would delete them with that.
*/}}
{{- define "chartsweep-0.1.0.findSupport" -}}
{{- $values := .root.Values }}
{{- $support := pick . "name" "hook" "phase" "weight" "outlives" }}
{{- $_ := set . "removesParts" (or .outlives (and (eq $values.mode "hooks") $values.rbac.create)) }}
{{- if and .removesParts (not .hook) }}
  {{- $support = dict "name" (print .name "-run") "hook" "pre-install,pre-upgrade,pre-rollback" "phase" "PreSync" "weight" 1000000 "outlives" true }}
{{- end }}
{{- $_ := set . "support" $support }}
{{- end }}

{{/* Outside its own namespace, a role's name must not clash with that of a namesake release elsewhere. */}}
{{- define "chartsweep-0.1.0.roleName" -}}
{{- $home := .job.root.Release.Namespace }}
{{- .job.support.name }}{{ if ne .namespace $home }}:{{ $home }}{{ end }}
{{- end }}

{{/* Adds `parts` to a job or a watcher. Its `roles` must be known. */}}
{{- define "chartsweep-0.1.0.findParts" -}}
{{- $values := .root.Values }}{{ $home := .root.Release.Namespace }}{{ $parts := list }}
{{- $atHome := dict "replicasets.apps" .outlives "configmaps" .outlives "serviceaccounts" (not $values.serviceAccount.name) "networkpolicies.networking.k8s.io" $values.networkPolicy.enabled }}
{{- range $resource, $exists := $atHome }}
  {{- if $exists }}{{ $parts = append $parts (dict "resource" $resource "namespace" $home "name" $.support.name) }}{{ end }}
{{- end }}
{{- range $namespace, $_ := .roles }}
  {{- range ternary (list "clusterroles" "clusterrolebindings") (list "roles" "rolebindings") (eq $namespace "") }}
    {{- $part := dict "resource" (print . ".rbac.authorization.k8s.io") "name" (include "chartsweep-0.1.0.roleName" (dict "job" $ "namespace" $namespace)) }}
    {{- with $namespace }}{{ $_ := set $part "namespace" . }}{{ end }}
    {{- $parts = append $parts $part }}
  {{- end }}
{{- end }}
{{- $_ := set . "parts" $parts }}
{{- end }}

{{/*
Lets a job remove its parts, and a watcher also those of earlier ones. Each role has the rules for its own namespace,
even where a wider role has them too, because the roles are deleted one by one.
*/}}
{{- define "chartsweep-0.1.0.grantRemoval" -}}
{{- $facts := .chart.facts.watcher }}{{ $home := .root.Release.Namespace }}
{{- $_ := set .roles $home (get .roles $home | default dict) }}
{{- include "chartsweep-0.1.0.findParts" . }}
{{- range $part := .parts }}
  {{- $verbs := dict $part.name (ternary $facts.verbs.replicaSet $facts.verbs.part (eq $part.resource "replicasets.apps")) }}
  {{- if $.outlives }}
    {{- range untilStep (sub $.revision $facts.reach | max 1 | int) $.revision 1 }}
      {{- $_ := set $verbs (printf "%s-watcher-%d%s" $.chart.name . (trimPrefix $.name $part.name)) $facts.verbs.earlier }}
    {{- end }}
  {{- end }}
  {{- $_ := set (get $.roles ($part.namespace | default "")) (print "own " $part.resource) (dict "resource" $part.resource "verbs" $verbs) }}
{{- end }}
{{- end }}
