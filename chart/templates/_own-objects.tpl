{{/*
Renders what a job needs beside its Job: an account, roles and a NetworkPolicy. These are its `parts`. In mode `hooks`
it removes them when its run ends (src/failure-watcher/own-objects.ts), since no deployer does so after every ending.

`support` has their name, and how the deployers treat them. Those of the rollout Job are hooks, so that the release
does not miss them once they have gone. They come after every other pre hook, whose failure would leave them unused,
and Helm must not remove them before the Job has run. Their name is not the Job's, which an earlier revision's manifest
may have: Helm would delete them with that.
*/}}
{{- define "chartsweep-0.1.0.support" }}
{{- $values := .root.Values }}
{{- /* A Job's pod cannot be changed. A hook is made anew each time, and any other Job needs a new name. */}}
{{- $_ := set . "jobName" (ternary (printf "%s-%v" .name (.revision | default (randNumeric 10))) .name (empty .hook)) }}
{{- $_ := set . "removesParts" (or .isWatcher (and (eq $values.mode "hooks") $values.rbac.create)) }}
{{- $_ := set . "support" (set (pick . "name" "hook" "phase" "weight") "outlivesHooks" .isWatcher) }}
{{- if and .removesParts (not .hook) }}
  {{- $_ := set . "support" (dict "name" (print .name "-run") "hook" "pre-install,pre-upgrade,pre-rollback" "phase" "PreSync" "weight" 1000000 "outlivesHooks" true) }}
{{- end }}
{{- if $values.rbac.create }}{{ include "chartsweep-0.1.0.findRoles" . }}{{ end }}
{{- if .removesParts }}{{ include "chartsweep-0.1.0.findParts" . }}{{ end }}

{{- if not $values.serviceAccount.name }}{{ include "chartsweep-0.1.0.header" (dict "job" . "apiVersion" "v1" "kind" "ServiceAccount") }}{{ end }}
{{- include "chartsweep-0.1.0.roles" . }}
{{- if $values.networkPolicy.enabled }}
{{- include "chartsweep-0.1.0.header" (dict "job" . "apiVersion" "networking.k8s.io/v1" "kind" "NetworkPolicy") }}
spec:
  podSelector:
    matchLabels:
      chartsweep/job: {{ quote .name }}
  policyTypes: [Egress]
  egress: {{- toYaml $values.networkPolicy.egress | nindent 4 }}
{{- end }}
{{- end }}

{{/*
Adds `parts` to a job, and to its roles the rules for removing them. A watcher may also remove those of earlier ones.
Each role has the rules for its own namespace, even where a wider role has them too, because they are deleted one by one.
*/}}
{{- define "chartsweep-0.1.0.findParts" -}}
{{- $values := .root.Values }}{{ $home := .root.Release.Namespace }}{{ $facts := .chart.facts.watcher }}{{ $parts := list }}
{{- $atHome := dict "replicasets.apps" .isWatcher "configmaps" .isWatcher "serviceaccounts" (not $values.serviceAccount.name) "networkpolicies.networking.k8s.io" $values.networkPolicy.enabled }}
{{- range $resource, $exists := $atHome }}
  {{- if $exists }}{{ $parts = append $parts (dict "resource" $resource "namespace" $home "name" $.support.name) }}{{ end }}
{{- end }}
{{- range $namespace, $role := .roles }}
  {{- range list (lower $role.kind | printf "%ss") (lower $role.kind | printf "%sbindings") }}
    {{- $part := dict "resource" (print . ".rbac.authorization.k8s.io") "name" $role.name }}
    {{- with $namespace }}{{ $_ := set $part "namespace" . }}{{ end }}
    {{- $parts = append $parts $part }}
  {{- end }}
{{- end }}
{{- $_ := set . "parts" $parts }}

{{- range $part := ternary list $parts (empty .roles) }}
  {{- $verbs := dict .name (ternary $facts.verbs.replicaSet $facts.verbs.part (eq .resource "replicasets.apps")) }}
  {{- if $.isWatcher }}
    {{- range untilStep (sub $.revision $facts.reach | max 1 | int) $.revision 1 }}
      {{- $_ := set $verbs (printf "%s-watcher-%d%s" $.chart.name . (trimPrefix $.name $part.name)) $facts.verbs.earlier }}
    {{- end }}
  {{- end }}
  {{- $_ := set (get $.roles (.namespace | default "")).rules (print "own " .resource) (dict "resource" .resource "verbs" $verbs) }}
{{- end }}
{{- end }}
