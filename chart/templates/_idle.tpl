{{/*
A hook Job costs seconds even when it has nothing to do. This removes the hooks of the install or upgrade that is being
rendered, if `lookup` proves that all their steps would do nothing. In any doubt a job stays.

Only what the job's own roles allow is looked up, since a 403 fails the render. Rollback and delete hooks and the rollout
Job always stay: Helm runs them later, as they are rendered now.
*/}}
{{- define "chartsweep-0.1.0.dropIdleJobs" -}}
{{- $values := .root.Values }}{{ $isInstall := .root.Release.IsInstall }}
{{- /* An upgrade to revision 1 is `helm template --is-upgrade`, whose output may be used at any time. */}}
{{- $isReal := or $isInstall (gt (int .root.Release.Revision) 1) }}
{{- /* `helm upgrade --reuse-values` gives no default for a value that the last revision's chart lacked. */}}
{{- if and $isReal (ne (toString $values.skipIdleHooks) "false") $values.rbac.create (not $values.dryRun) (not $values.frozenRevision) }}
  {{- range $side := list "pre" "post" }}
    {{- $job := get $.jobs (print $side (ternary "-install" "-upgrade" $isInstall)) }}
    {{- if and $job (include "chartsweep-0.1.0.isIdle" $job) }}
      {{- $_ := unset $.jobs $job.event }}
      {{- /* An upgrade never runs its install hooks. What is rendered as an install may be a frozen upgrade. */}}
      {{- if not $isInstall }}{{ $_ := unset $.jobs (print $side "-install") }}{{ end }}
    {{- end }}
  {{- end }}
{{- end }}
{{- end }}

{{- define "chartsweep-0.1.0.isIdle" -}}
{{- /* A job with flags is the watcher's gate. */}}
{{- $isIdle := not .flags }}{{ $proofs := list }}
{{- range .steps }}
  {{- $of := dict "job" $ "step" . }}
  {{- /* These steps finish what an earlier run has begun, whatever their conditions say. */}}
  {{- if or .releasesHolds .facts.followsUp }}{{ $isIdle = false }}
  {{- else if and .once (not (kindIs "bool" .fields.once)) }}{{ $proofs = append $proofs (set $of "by" "chartsweep-0.1.0.isDoneOnce") }}
  {{- else if include "chartsweep-0.1.0.canWait" $of }}{{ $proofs = append $proofs (set $of "by" "chartsweep-0.1.0.lacksObjects") }}
  {{- else }}{{ $isIdle = false }}{{ end }}
{{- end }}
{{- /* Any lookup may be forbidden, so there is none until every step has a way to be idle. */}}
{{- range $proofs }}{{ $isIdle = and $isIdle (include .by .) }}{{ end }}
{{- if $isIdle }}
  {{- /* Only the hook replaces what its last run has left: a Job that failed or still runs, or an unused account and roles. */}}
  {{- $last := include "chartsweep-0.1.0.find" (list "batch/v1" "Job" .root.Release.Namespace .name) | fromJson }}
  {{- $role := include "chartsweep-0.1.0.find" (list "rbac.authorization.k8s.io/v1" "Role" .root.Release.Namespace .name) | fromJson }}
  {{- if and (not $role) (or (not $last) (dig "status" "succeeded" 0 $last)) }}{{ include "chartsweep-0.1.0.seesCluster" .chart }}{{ end }}
{{- end }}
{{- end }}

{{/*
Whether an absence may stand for a step. The chart cannot see the release's other manifests and hooks, and one of them
may end that absence. The step must then be no worse than late: it only tidies, and the next upgrade performs it just as
it would have anyway. That rules out `once`, and any condition that this upgrade may turn false.
*/}}
{{- define "chartsweep-0.1.0.canWait" -}}
{{- $step := .step }}{{ $isChore := include "chartsweep-0.1.0.applies" (dict "of" $step.facts.tidies "spec" $step.spec) }}
{{- $comesAgain := has (.job.event | replace "install" "upgrade") $step.events }}
{{- $mayPass := or $step.once (omit $step.when "exists") (dig "exists" "chartVersion" "" $step.when) }}
{{- $hinges := or $step.when.exists (eq $step.action "deleteWebhookConfigurations") }}
{{- if and $isChore $comesAgain (not $mayPass) $hinges (not $step.kubeconfig) }}yes{{ end }}
{{- end }}

{{/*
Whether a step hinges on objects that are absent now, and should still be when its job runs.

An absence counts only before the release's manifests and ordinary hooks: in a pre hook whose weight has not been raised.
The exception is a renamed webhook configuration whose replacement is already there, since the version that used the
old name is then gone.

An earlier hook may make a ConfigMap, a Job or the like as a signal, which Helm deletes again. No render would ever see
it. So for such types, what the step names for deletion must be absent too.
*/}}
{{- define "chartsweep-0.1.0.lacksObjects" -}}
{{- $chart := .job.chart }}{{ $spec := .step.spec }}
{{- $isFirst := and (hasPrefix "pre-" .job.event) (le .job.weight (int (get $chart.events .job.event).weight)) }}
{{- with and $isFirst .step.when.exists }}
  {{- $maySignal := false }}
  {{- range .resources }}{{ $maySignal = or $maySignal (not (has . $chart.facts.lastingTypes)) }}{{ end }}
  {{- $areGone := or (not $maySignal) (eq $.step.action "delete") }}
  {{- range ternary (list $spec .) (list .) $maySignal }}
    {{- $areGone = and $areGone (eq (include "chartsweep-0.1.0.countNamed" (set (omit .) "chart" $chart)) "0") }}
  {{- end }}
  {{- if $areGone }}yes{{ end }}
{{- end }}
{{- if and (eq .step.action "deleteWebhookConfigurations") (or $isFirst (not $spec.names)) }}
  {{- $resources := list }}{{ $renamed := $spec.renamed | default dict }}
  {{- range list $spec.type | compact | default (list "mutating" "validating") }}
    {{- $resources = append $resources (print . "webhookconfigurations.admissionregistration.k8s.io") }}
  {{- end }}
  {{- $search := dict "chart" $chart "resources" $resources "names" (concat (keys $renamed) ($spec.names | default list)) }}
  {{- $areGone := eq (include "chartsweep-0.1.0.countNamed" $search) "0" }}
  {{- range ternary list (values $renamed) $isFirst }}
    {{- $areGone = and $areGone (include "chartsweep-0.1.0.countNamed" (set $search "names" (list .)) | atoi) }}
  {{- end }}
  {{- if $areGone }}yes{{ end }}
{{- end }}
{{- end }}

{{/*
`lookup`, as JSON. An installer who passes --no-hooks, or who may `escalate`, can lack the rights of the job's roles. A
template cannot catch that 403, but Helm's error quotes the name of the template, so the name gives the way out.
*/}}
{{- define "chartsweep-0.1.0.find" -}}{{ include "chartsweep-0.1.0.ifForbidden_set_skipIdleHooks_to_false" . }}{{- end }}
{{- define "chartsweep-0.1.0.ifForbidden_set_skipIdleHooks_to_false" -}}
{{- lookup (index . 0) (index . 1) (index . 2) (index . 3) | toJson }}
{{- end }}

{{/* How many objects of these `resources` have these `names`. It gives no text where `lookup` cannot tell. */}}
{{- define "chartsweep-0.1.0.countNamed" -}}
{{- $chart := .chart }}{{ $home := $chart.root.Release.Namespace }}{{ $names := list }}
{{- range .names }}{{ $names = append $names (include "chartsweep-0.1.0.text" .) }}{{ end }}
{{- /* Beyond this many lookups, the Job is quicker. */}}
{{- $canTell := and $names .resources (le (mul (len $names) (len .resources)) 50) (not .allNamespaces) (not .namespaceSelector) }}
{{- range .resources }}{{ $canTell = and $canTell (hasKey $chart.facts.lookupTypes .) }}{{ end }}
{{- /* Helm, Kubernetes or chartsweep may make these between the render and the hook. */}}
{{- $made := printf "^(default$|kube-root-ca[.]crt$|sh[.]helm[.]release[.]|chartsweep-(history|once|holds|field-holds|backup-)|%s-)" $chart.name }}
{{- range $names }}
  {{- if or (regexMatch $made .) (and (eq . $home) (has "namespaces" $.resources)) }}{{ $canTell = false }}{{ end }}
  {{- /* `lookup` fails on what cannot be part of a path. The Job's own message says more. */}}
  {{- if regexMatch "[/%]|^[.][.]?$" . }}{{ $canTell = false }}{{ end }}
{{- end }}
{{- if $canTell }}
  {{- $count := 0 }}
  {{- range .resources }}
    {{- $type := get $chart.facts.lookupTypes . }}
    {{- $namespace := ternary (include "chartsweep-0.1.0.text" $.namespace | default $home) "" (get $chart.facts.namespaced .) }}
    {{- range $names }}{{ if include "chartsweep-0.1.0.find" (list $type.apiVersion $type.kind $namespace .) | fromJson }}{{ $count = add1 $count }}{{ end }}{{ end }}
  {{- end }}
  {{- $count }}
{{- end }}
{{- end }}

{{/*
Whether a step with a literal `once` key has a final success in this install of the release.

A template cannot unpack a record to see which install it is of. So a hook notes beside each success a `record` in whose
time it counted (src/engine/once.ts). An upgrade copies the label `modifiedAt` from the last record, and an install or a
rollback does not: while the two labels are equal, only upgrades have come since. Otherwise the hook runs, and notes its own.
*/}}
{{- define "chartsweep-0.1.0.isDoneOnce" -}}
{{- $chart := .job.chart }}{{ $release := $chart.root.Release }}{{ $fields := .step.fields }}{{ $facts := $chart.facts.state }}
{{- if not $release.IsInstall }}
  {{- $stored := dig "data" "state.json" "{}" (include "chartsweep-0.1.0.find" (list "v1" "ConfigMap" $release.Namespace $facts.markers) | fromJson) | fromJson }}
  {{- $owner := ternary (list $release.Name $chart.name) (list $chart.planName "") (empty $chart.planName) }}
  {{- $wanted := concat $owner (list (include "chartsweep-0.1.0.text" $fields.name) (print "key:" (include "chartsweep-0.1.0.text" $fields.once))) }}
  {{- $markers := and (deepEqual $stored.formatVersion $facts.markersVersion) $stored.markers }}
  {{- range $marker := include "chartsweep-0.1.0.mapsIn" $markers | fromJsonArray }}
    {{- range concat (include "chartsweep-0.1.0.mapsIn" (list .done) | fromJsonArray) (include "chartsweep-0.1.0.mapsIn" .others | fromJsonArray) }}
      {{- if and (deepEqual (list $marker.plan (.copy | default "") $marker.step .key) $wanted) (kindIs "map" .record) (not (hasKey . "held")) }}
        {{- $noted := include "chartsweep-0.1.0.records" (dict "chart" $chart "revision" (int .record.revision)) | fromJsonArray | first | default dict }}
        {{- $last := include "chartsweep-0.1.0.records" (dict "chart" $chart "revision" (sub $release.Revision 1)) | fromJsonArray | first | default dict }}
        {{- if and (deepEqual $noted.uid .record.uid) $noted.modifiedAt (eq $noted.modifiedAt $last.modifiedAt) }}yes{{ end }}
      {{- end }}
    {{- end }}
  {{- end }}
{{- end }}
{{- end }}

{{/* The maps in what should be a list of them, as JSON. Damaged state must keep a hook, whose report then names the damage. */}}
{{- define "chartsweep-0.1.0.mapsIn" -}}
{{- $maps := list }}
{{- range ternary . list (kindIs "slice" .) }}{{ if kindIs "map" . }}{{ $maps = append $maps . }}{{ end }}{{ end }}
{{- toJson $maps }}
{{- end }}
