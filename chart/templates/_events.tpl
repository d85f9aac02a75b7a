{{/* Adds `jobs` to the chart, by event. In mode `job` there is one, and its event is "". */}}
{{- define "chartsweep-0.1.0.findJobs" -}}
{{- $mode := .root.Values.mode }}{{ $jobs := dict }}
{{- $_ := set . "jobs" $jobs }}
{{- range $step := .steps }}
  {{- range ternary (list "") .events (eq $mode "job") | uniq }}
    {{- if or . $step.isForward }}{{ include "chartsweep-0.1.0.addJob" (dict "chart" $ "event" . "steps" (list $step)) }}{{ end }}
  {{- end }}
{{- end }}
{{- if eq $mode "hooks" }}
  {{- if $jobs.failure }}{{ include "chartsweep-0.1.0.findWatcher" . }}{{ end }}
  {{- if eq (int .root.Release.Revision) 1 }}{{ include "chartsweep-0.1.0.findDeployerChecks" . }}{{ end }}
  {{- with get $jobs "post-delete" }}{{ include "chartsweep-0.1.0.trimPostDelete" . }}{{ end }}
  {{- range pick $jobs "post-rollback" "post-delete" }}{{ include "chartsweep-0.1.0.findWatchedNamespaces" . }}{{ end }}
  {{- include "chartsweep-0.1.0.dropIdleJobs" . }}
{{- end }}
{{- range $event, $row := .events }}
  {{- if and $row.twin (hasKey $jobs $event) (hasKey $jobs $row.twin) }}
    {{- include "chartsweep-0.1.0.joinTwins" (dict "install" (get $jobs $event) "upgrade" (get $jobs $row.twin)) }}
  {{- end }}
{{- end }}
{{- end }}

{{/*
Gives the job of `event` these `steps` or `flags`, and first adds the job if there is none. In mode `hooks` it has what
events.yaml says of its event: `hook` for Helm, `phase` for Argo CD, and `last`. Argo CD skips one that has no steps.
*/}}
{{- define "chartsweep-0.1.0.addJob" -}}
{{- $root := .chart.root }}{{ $row := get .chart.events .event | default dict }}
{{- $job := get .chart.jobs .event }}
{{- if not $job }}
  {{- $job = dict "chart" .chart "root" $root "event" .event "steps" list "name" (list .chart.name .event | compact | join "-") }}
  {{- $_ := set $job "weight" (dig .event $row.weight ($root.Values.hookWeights | default dict) | int) }}
  {{- if eq $root.Values.mode "hooks" }}
    {{- $_ := merge $job (dict "hook" $row.helm "phase" (ternary "Skip" $row.argocd (empty .steps)) "last" $row.last) }}
    {{- if not $root.Values.frozenRevision }}{{ $_ := set $job "revision" .chart.revision }}{{ end }}
  {{- end }}
  {{- $_ := set .chart.jobs .event $job }}
{{- end }}
{{- with .steps }}{{ $_ := set $job "steps" (concat $job.steps .) }}{{ end }}
{{- with .flags }}{{ $_ := set $job "flags" . }}{{ end }}
{{- end }}

{{/*
Revision 1 may be an install. It is also all that Argo CD renders, and helmfile when it patches a chart. A job with
`asksDeployer` finds out which it is, by reading who created its Job.
- A step that goes by Helm's records is skipped under Argo CD, and one with `fromVersion` is refused.
- A step whose work Argo CD does itself is skipped too.
- A step that must know the release's own objects learns there which Application deploys them.
- Helm runs the pre-upgrade hook of revision 1 only if the revision is frozen. Where steps depend on the revision, that
  hook refuses the upgrade, so it is there even with no steps of its own. It keeps the number 1 whatever `lookup`
  has found, since all the rest was rendered for an install.
*/}}
{{- define "chartsweep-0.1.0.findDeployerChecks" -}}
{{- $jobs := .jobs }}{{ $root := .root }}{{ $readsRecords := false }}
{{- range $job := $jobs }}
  {{- range .steps }}
    {{- $byRecords := or (hasKey .when "fromVersion") .readsOwnRecords }}
    {{- $doneByArgoCd := include "chartsweep-0.1.0.applies" (dict "of" .facts.notUnderArgoCd "spec" .spec) }}
    {{- $byOwnership := or .takesHolds (hasKey .spec "wanted") (eq (toString .spec.release) $root.Release.Name) }}
    {{- $byOwnership = or $byOwnership (eq .action "deleteWebhookConfigurations") (and (eq .action "delete") .spec.selector) }}
    {{- if or $byRecords $doneByArgoCd (and $byOwnership $job.hook (not .kubeconfig)) }}{{ $_ := set $job "asksDeployer" true }}{{ end }}
    {{- $readsRecords = or $readsRecords $byRecords }}
  {{- end }}
{{- end }}
{{- if and (not $root.Values.frozenRevision) (or $jobs.rollout $jobs.failure (and $readsRecords (hasKey $jobs "pre-upgrade"))) }}
  {{- include "chartsweep-0.1.0.addJob" (dict "chart" . "event" "pre-upgrade") }}
  {{- $_ := mergeOverwrite (get $jobs "pre-upgrade") (dict "asksDeployer" true "checksRevision" true "revision" 1) }}
{{- end }}
{{- end }}

{{/* A Job cannot learn its event, so an install and an upgrade share one only if they do the same. */}}
{{- define "chartsweep-0.1.0.joinTwins" -}}
{{- $install := .install }}{{ $upgrade := .upgrade }}
{{- $needsEvent := and $install.hook (or $upgrade.checksRevision $upgrade.root.Values.frozenRevision) }}
{{- /* A step's `when` and `once` count after an install, and not in its follow-up to an upgrade. */}}
{{- range $upgrade.steps }}{{ $needsEvent = or $needsEvent (and .facts.followsUp (or .once .when) (eq $upgrade.event "post-upgrade")) }}{{ end }}
{{- if and (not $needsEvent) (deepEqual (pick $install "steps" "weight" "flags") (pick $upgrade "steps" "weight" "flags")) }}
  {{- $_ := unset $install.chart.jobs $install.event }}
  {{- if $upgrade.hook }}
    {{- $_ := set $upgrade "hook" (print $install.hook "," $upgrade.hook) }}
    {{- if $upgrade.root.Release.IsInstall }}{{ $_ := set $upgrade "event" $install.event }}{{ end }}
  {{- end }}
{{- else if and $install.hook (eq (concat $upgrade.steps $install.steps | uniq | len) (len $upgrade.steps)) }}
  {{- /* The upgrade's Job has all the steps. Argo CD would start both at once, and they would race through them. */}}
  {{- $_ := set $install "phase" "Skip" }}
{{- end }}
{{- end }}

{{/*
A restore is on post-delete by default. That must not fail an uninstall, so a Job that nothing else asks for is left out
where it could not run: with the user's own roles, or when its pod needs an object that goes with the release. It is
also left out of an install that can hold nothing, since a namespace or a permission that its roles need may be missing.
*/}}
{{- define "chartsweep-0.1.0.trimPostDelete" -}}
{{- $root := .root }}{{ $values := $root.Values }}{{ $isAsked := false }}{{ $hasKubeconfig := false }}
{{- range .steps }}
  {{- if not .byDefault }}{{ $isAsked = true }}{{ end }}
  {{- if .kubeconfig }}{{ $hasKubeconfig = true }}{{ end }}
{{- end }}
{{- if not $isAsked }}
  {{- $canRun := $values.rbac.create }}{{ $secrets := list }}
  {{- range .chart.pullSecrets }}{{ $secrets = append $secrets .name }}{{ end }}
  {{- range ternary (include "chartsweep-0.1.0.extras" . | fromJson).volumes list $hasKubeconfig }}
    {{- with .secret }}{{ $secrets = append $secrets .secretName }}{{ end }}
  {{- end }}
  {{- if and $canRun .chart.knowsTypes }}
    {{- range $kind, $names := dict "Secret" $secrets "ServiceAccount" (list .chart.account | compact) }}
      {{- range $names }}
        {{- $live := lookup "v1" $kind $root.Release.Namespace . }}
        {{- if or (not $live) (eq (dig "metadata" "annotations" "meta.helm.sh/release-name" "" $live) $root.Release.Name) }}{{ $canRun = false }}{{ end }}
      {{- end }}
    {{- end }}
  {{- end }}
  {{- /* Argo CD renders every sync as an install, but with no cluster to look at. */}}
  {{- if and $canRun (include "chartsweep-0.1.0.seesCluster" .chart) }}
    {{- $canRun = or (not $root.Release.IsInstall) $values.frozenRevision (without .chart.holdEvents "pre-upgrade" "post-upgrade") }}
    {{- /* A namespace's admin cannot grant these, and no value can be set for an uninstall. */}}
    {{- $_ := set . "withoutKeda" (not (kindIs "bool" $values.rbac.keda)) }}
  {{- end }}
  {{- /* A PriorityClass may be the release's too, and this Job can do without. */}}
  {{- $_ := set . "withoutPriority" true }}
  {{- if not $canRun }}{{ $_ := unset .chart.jobs "post-delete" }}{{ end }}
{{- end }}
{{- end }}
