{{/*
Adds `jobs` to the chart's context, by event. Each has a name and the steps that it runs. In mode `hooks` it also has
what events.yaml says of its event: `hook` for Helm, `phase` for Argo CD, `weight` and `last`.
*/}}
{{- define "chartsweep-0.1.0.findJobs" -}}
{{- $values := .root.Values }}
{{- $table := .root.Files.Get "events.yaml" | fromYaml }}
{{- include "chartsweep-0.1.0.findRevision" . }}
{{- $_ := set . "jobs" dict }}
{{- range $event := ternary (list "") .facts.events (eq $values.mode "job") }}
  {{- $steps := list }}
  {{- range $.steps }}
    {{- $unlessRemoving := or (not .events) (without .events "pre-delete" "post-delete" "pre-rollback" "post-rollback" "failure") }}
    {{- if ternary $unlessRemoving (has $event .events) (eq $event "") }}{{ $steps = append $steps . }}{{ end }}
  {{- end }}
  {{- if $steps }}
    {{- include "chartsweep-0.1.0.addJob" (dict "chart" $ "event" $event "row" (get $table $event | default dict) "steps" $steps) }}
  {{- end }}
{{- end }}
{{- if and (eq $values.mode "hooks") (hasKey .jobs "failure") }}
  {{- include "chartsweep-0.1.0.findWatcher" (dict "chart" . "table" $table) }}
{{- end }}
{{- if and (eq $values.mode "hooks") (eq (int .root.Release.Revision) 1) }}
  {{- include "chartsweep-0.1.0.doubtFirstRevision" (dict "chart" . "table" $table) }}
{{- end }}
{{- range $event, $row := $table }}
  {{- if and $row.twin (hasKey $.jobs $event) (hasKey $.jobs (toString $row.twin)) }}
    {{- include "chartsweep-0.1.0.joinTwins" (dict "install" (get $.jobs $event) "upgrade" (get $.jobs $row.twin)) }}
  {{- end }}
{{- end }}
{{- end }}

{{- define "chartsweep-0.1.0.addJob" -}}
{{- $root := .chart.root }}
{{- $job := dict "chart" .chart "root" $root "event" .event "steps" .steps "name" (list .chart.name .event | compact | join "-") }}
{{- $_ := set $job "weight" (dig .event .row.weight ($root.Values.hookWeights | default dict) | int) }}
{{- if eq $root.Values.mode "hooks" }}
  {{- $_ := merge $job (dict "hook" .row.helm "phase" .row.argocd "last" .row.last) }}
  {{- if not $root.Values.frozenRevision }}{{ $_ := set $job "revision" .chart.revision }}{{ end }}
{{- end }}
{{- $_ := set .chart.jobs .event $job }}
{{- end }}

{{/*
Revision 1 may be an install. It is also all that Argo CD renders, and helmfile when it patches a chart. A Job with
`asksDeployer` finds out by reading who made it.
- A step that goes by Helm's records is skipped under Argo CD, and one with `fromVersion` is refused.
- So is a step whose work Argo CD does itself.
- A step that must know what is the release's own learns there which Application deploys it.
- Helm runs the pre-upgrade hook of revision 1 only if the revision is frozen. Where steps depend on the revision, that
  hook refuses the upgrade, so it is there even with no steps of its own. It keeps the number 1 whatever `lookup`
  has found, since all the rest was rendered for an install.
*/}}
{{- define "chartsweep-0.1.0.doubtFirstRevision" -}}
{{- $jobs := .chart.jobs }}{{ $root := .chart.root }}
{{- $needsRevision := or (hasKey $jobs "rollout") (hasKey $jobs "failure") }}
{{- $readsRecords := false }}
{{- range $job := $jobs }}
  {{- range .steps }}
    {{- if or (hasKey .when "fromVersion") (include "chartsweep-0.1.0.readsOwnRecords" (dict "root" $root "step" .)) }}
      {{- $_ := set $job "asksDeployer" true }}
      {{- $readsRecords = true }}
    {{- else if and .facts.notUnderArgoCd (include "chartsweep-0.1.0.applies" (dict "of" (.facts.notUnderArgoCd | default dict) "spec" .spec)) }}
      {{- $_ := set $job "asksDeployer" true }}
    {{- else if and $job.hook (not .kubeconfig) (or (hasKey .spec "wanted") (eq .action "deleteWebhookConfigurations") (and (eq .action "delete") .spec.selector) (eq (get .facts "holds") "takes") (eq (toString .spec.release) $root.Release.Name)) }}
      {{- $_ := set $job "asksDeployer" true }}
    {{- end }}
  {{- end }}
{{- end }}
{{- if not $root.Values.frozenRevision }}
  {{- if and $needsRevision (not (hasKey $jobs "pre-upgrade")) }}
    {{- include "chartsweep-0.1.0.addJob" (dict "chart" .chart "event" "pre-upgrade" "row" (set (get .table "pre-upgrade") "argocd" "Skip") "steps" list) }}
  {{- end }}
  {{- if and (or $needsRevision $readsRecords) (hasKey $jobs "pre-upgrade") }}
    {{- $_ := merge (get $jobs "pre-upgrade") (dict "asksDeployer" true "checksRevision" true) }}
    {{- $_ := set (get $jobs "pre-upgrade") "revision" 1 }}
  {{- end }}
{{- end }}
{{- end }}

{{/* A Job cannot learn its event, so an install and an upgrade share one only if they do the same. */}}
{{- define "chartsweep-0.1.0.joinTwins" -}}
{{- $install := .install }}{{ $upgrade := .upgrade }}
{{- $mustKnow := and $install.hook (or $upgrade.checksRevision $upgrade.root.Values.frozenRevision) }}
{{- if and (not $mustKnow) (deepEqual (pick $install "steps" "weight" "flags") (pick $upgrade "steps" "weight" "flags")) }}
  {{- $_ := unset $install.chart.jobs $install.event }}
  {{- if $upgrade.hook }}
    {{- $_ := set $upgrade "hook" (print $install.hook "," $upgrade.hook) }}
    {{- if $upgrade.root.Release.IsInstall }}{{ $_ := set $upgrade "event" $install.event }}{{ end }}
  {{- end }}
{{- else if $install.hook }}
  {{- /* Argo CD would start both at once, and they would race through the steps that they share. */}}
  {{- $covered := true }}
  {{- range $install.steps }}{{ $covered = and $covered (has . $upgrade.steps) }}{{ end }}
  {{- if $covered }}{{ $_ := set $install "phase" "Skip" }}{{ end }}
{{- end }}
{{- end }}

{{/*
Not empty under Helm's own command line. Its release builds know their Git commit, and the programs that embed Helm,
such as Flux, Fleet and werf, do not.
*/}}
{{- define "chartsweep-0.1.0.isHelmCommand" -}}
{{- .Capabilities.HelmVersion.GitCommit }}
{{- end }}

{{/* What tells each deployer when to run a Job and when to remove it. */}}
{{- define "chartsweep-0.1.0.jobAnnotations" -}}
{{- $values := .root.Values }}
{{- $helm := dict }}{{ $argo := dict }}
{{- with .phase }}{{ $_ := set $argo "argocd.argoproj.io/hook" . }}{{ end }}
{{- if .hook }}
  {{- $stays := and $values.keepJobs (not .last) }}
  {{- $helm = dict
    "helm.sh/hook" .hook
    "helm.sh/hook-weight" (toString .weight)
    "helm.sh/hook-delete-policy" (ternary "before-hook-creation" "before-hook-creation,hook-succeeded" (not (not $stays))) }}
  {{- /* It crashes a program that embeds Helm and gives it nowhere to print. */}}
  {{- if or (eq $values.hookLogs "always") (and (ne $values.hookLogs "never") (include "chartsweep-0.1.0.isHelmCommand" .root)) }}
    {{- $_ := set $helm "helm.sh/hook-output-log-policy" "hook-succeeded,hook-failed" }}
  {{- end }}
{{- else if .phase }}
  {{- $_ := set $argo "argocd.argoproj.io/hook-delete-policy" "BeforeHookCreation" }}
{{- end }}
{{- with merge $helm ($values.jobAnnotations | default dict) $argo }}{{ toYaml . }}{{ end }}
{{- end }}
