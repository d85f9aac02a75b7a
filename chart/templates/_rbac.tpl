{{/* The least RBAC for a job. `chartsweep rbac` derives the same, and a test compares the two. */}}

{{/* Adds `roles` to a job, by namespace. Their `rules` have the verbs by resource and name, without those that a wider rule covers. */}}
{{- define "chartsweep-0.1.0.findRoles" -}}
{{- $home := .root.Release.Namespace }}{{ $roles := dict }}
{{- include "chartsweep-0.1.0.grantJob" (set . "accesses" dict) }}
{{- range $key, $access := .accesses }}
  {{- $isCovered := false }}
  {{- range list (list .namespace .resource .verb "") (list "" .resource .verb .name) (list "" .resource .verb "") }}
    {{- if and (ne (join " " .) $key) (hasKey $.accesses (join " " .)) }}{{ $isCovered = true }}{{ end }}
  {{- end }}
  {{- if not $isCovered }}
    {{- $rules := get $roles .namespace | default dict }}
    {{- $rule := get $rules .resource | default (dict "resource" .resource "verbs" dict) }}
    {{- $_ := set $rule.verbs .name (append (get $rule.verbs .name | default list) .verb) }}
    {{- $_ := set $roles .namespace (set $rules .resource $rule) }}
  {{- end }}
{{- end }}
{{- range $index, $rule := .root.Values.rbac.extraRules }}
  {{- $namespace := .namespace | default $home }}
  {{- if or .allNamespaces .nonResourceURLs (has $namespace $.root.Values.rbac.optionalNamespaces) }}{{ $namespace = "" }}{{ end }}
  {{- $rules := get $roles $namespace | default dict }}
  {{- $_ := set $roles $namespace (set $rules (printf "~extra %03d" $index) (dict "verbatim" (omit . "namespace" "allNamespaces"))) }}
{{- end }}
{{- range .watchedNamespaces }}{{ $_ := unset $roles . }}{{ end }}
{{- if and .removesParts (not (hasKey $roles $home)) }}{{ $_ := set $roles $home dict }}{{ end }}
{{- range $namespace, $rules := $roles }}
  {{- /* Outside its own namespace, a role's name must not clash with that of a release of the same name elsewhere. */}}
  {{- $name := ternary $.support.name (print $.support.name ":" $home) (eq $namespace $home) }}
  {{- $_ := set $roles $namespace (dict "kind" (ternary "ClusterRole" "Role" (eq $namespace "")) "name" $name "rules" $rules) }}
{{- end }}
{{- $_ := set . "roles" $roles }}
{{- end }}

{{/* Adds `verbs` on `resource` to the `accesses` of `job`. No `namespace` means the whole cluster, and no `names` every name. */}}
{{- define "chartsweep-0.1.0.grant" -}}
{{- $namespace := include "chartsweep-0.1.0.text" .namespace }}
{{- if has $namespace (.job.root.Values.rbac.optionalNamespaces | default list) }}{{ $namespace = "" }}{{ end }}
{{- range $name := .names | default (list "") }}
  {{- $name = include "chartsweep-0.1.0.text" $name }}
  {{- range $verb := $.verbs }}
    {{- $key := list $namespace $.resource $verb $name | join " " }}
    {{- $_ := set $.job.accesses $key (dict "namespace" $namespace "resource" $.resource "verb" $verb "name" $name) }}
  {{- end }}
{{- end }}
{{- end }}

{{/* Grants a job what its steps need, and its stored state. */}}
{{- define "chartsweep-0.1.0.grantJob" -}}
{{- $home := .root.Release.Namespace }}{{ $facts := .chart.facts }}
{{- $usesMarkers := hasSuffix "-delete" .event }}
{{- range $step := .steps }}
  {{- /* A follow-up runs whatever the step's `when` and `once` say. */}}
  {{- if and .facts.followsUp (has $.event (dig "extraEvents" "events" list .facts)) }}{{ $step = set (omit . "once") "when" dict }}{{ end }}
  {{- /* A second API server has its own RBAC, but the step's backups and markers, and Helm's records, stay here. */}}
  {{- if not .kubeconfig }}
    {{- include "chartsweep-0.1.0.grantStep" (dict "job" $ "step" .) }}
    {{- range pick $step.when "exists" "absent" }}{{ include "chartsweep-0.1.0.grantStep" (dict "job" $ "step" (dict "facts" $facts.when "spec" .)) }}{{ end }}
  {{- end }}
  {{- if hasKey $step.when "fromVersion" }}{{ include "chartsweep-0.1.0.grantRecords" (dict "job" $ "spec" .when) }}{{ end }}
  {{- if .facts.backups }}
    {{- range $facts.state.backups }}{{ include "chartsweep-0.1.0.grant" (set (set (omit .) "job" $) "namespace" $home) }}{{ end }}
  {{- end }}
  {{- /* A marker belongs to one install, which Helm's record names. */}}
  {{- if and $step.once (or $.revision $.hook) }}{{ include "chartsweep-0.1.0.grantRecords" (dict "job" $ "spec" dict) }}{{ end }}
  {{- $usesMarkers = or $usesMarkers $step.once }}
  {{- range ternary $.chart.steps list .releasesHolds }}
    {{- /* Releasing the holds of a `once` step makes its marker final. */}}
    {{- $usesMarkers = or $usesMarkers (and .once .takesHolds) }}
    {{- /* A restore on failure looks at the Jobs that the plan waits for, as src/engine/awaited-jobs.ts does. */}}
    {{- $awaitsJobs := and (eq .action "wait") .isForward (not .kubeconfig) (has "jobs.batch" .spec.resources) (not (has .spec.for (list "absent" "present"))) }}
    {{- if and $awaitsJobs (eq $.event "failure") (not $step.kubeconfig) (not $step.spec.always) }}
      {{- include "chartsweep-0.1.0.grantStep" (dict "job" $ "step" (dict "facts" $facts.when "spec" (set (omit .spec) "resources" (list "jobs.batch")))) }}
    {{- end }}
  {{- end }}
{{- end }}
{{- $stored := list $facts.state.history (and $usesMarkers $facts.state.markers) | compact }}
{{- include "chartsweep-0.1.0.grant" (dict "job" . "resource" "configmaps" "verbs" (list "get" "create" "patch") "namespace" $home "names" $stored) }}
{{- range .permissions }}{{ include "chartsweep-0.1.0.grantPermission" (dict "job" $ "permission" . "spec" (dict "watcher" $.watcherName)) }}{{ end }}
{{- with .records }}{{ include "chartsweep-0.1.0.grantRecords" (dict "job" $ "spec" dict "revisions" .) }}{{ end }}
{{- if or .asksDeployer (and .removesParts (not .isWatcher)) }}
  {{- include "chartsweep-0.1.0.grant" (dict "job" . "resource" "jobs.batch" "verbs" (list "get") "namespace" $home "names" (list .jobName)) }}
{{- end }}
{{- end }}

{{- define "chartsweep-0.1.0.roles" }}
{{- $home := .root.Release.Namespace }}
{{- range $namespace, $role := .roles }}
{{- $isElsewhere := not (has $namespace (list "" $home)) }}
{{- /* Another namespace may be gone by an uninstall. Helm then stops at its Role, before it has made anything here. */}}
{{- $shift := ternary -1 0 (and (eq $.event "post-delete") $isElsewhere) }}
{{- $header := dict "job" $ "apiVersion" "rbac.authorization.k8s.io/v1" "name" .name "namespace" $namespace "shift" $shift }}
{{- include "chartsweep-0.1.0.header" (set $header "kind" .kind) }}
rules:
  {{- range .rules }}
  {{- if .verbatim }}
  - {{ toJson .verbatim }}
  {{- else }}{{ include "chartsweep-0.1.0.policyRules" . }}{{ end }}
  {{- end }}
{{- include "chartsweep-0.1.0.header" (set $header "kind" (print .kind "Binding")) }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ .kind }}, name: {{ quote .name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $.chart.account | default $.support.name | quote }}, namespace: {{ quote $home }}}
  {{- /* For their `watchedNamespaces`. */}}
  {{- if and $.isWatcher $isElsewhere $.chart.holdEvents (not $.chart.account) }}
  - {kind: ServiceAccount, name: {{ print $.chart.name "-post-rollback" | quote }}, namespace: {{ quote $home }}}
  - {kind: ServiceAccount, name: {{ print $.chart.name "-post-delete" | quote }}, namespace: {{ quote $home }}}
  {{- end }}
{{- end }}
{{- end }}

{{/* One resource's rules. An empty resourceNames would allow every name, so named and unnamed rules never mix. */}}
{{- define "chartsweep-0.1.0.policyRules" }}
{{- $type := splitList "/" .resource }}
{{- $words := splitList "." (first $type) }}
{{- $rules := dict }}
{{- range $name, $verbs := .verbs }}
  {{- $key := print (empty $name) $verbs }}
  {{- $rule := get $rules $key | default (dict "verbs" $verbs "names" list) }}
  {{- if $name }}{{ $_ := set $rule "names" (append $rule.names (quote $name)) }}{{ end }}
  {{- $_ := set $rules $key $rule }}
{{- end }}
{{- range $rules }}
  - apiGroups: [{{ rest $words | join "." | quote }}]
    resources: [{{ prepend (rest $type) (first $words) | join "/" | quote }}]
    {{- with .names }}
    resourceNames: [{{ join ", " . }}]
    {{- end }}
    verbs: [{{ join ", " .verbs }}]
{{- end }}
{{- end }}
