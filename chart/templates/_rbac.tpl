{{/* A Job's account and the least RBAC for its steps. `chartsweep rbac` derives the same, and a test compares them. */}}
{{- define "chartsweep-0.1.0.rbac" }}
{{- $values := .root.Values }}{{ $home := .root.Release.Namespace }}
{{- if not $values.serviceAccount.name }}
---
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "chartsweep-0.1.0.supportMetadata" (dict "job" . "name" .support.name "namespace" $home) | nindent 2 }}
{{- end }}
{{- if $values.rbac.create }}
{{- include "chartsweep-0.1.0.findAccesses" . }}
{{- include "chartsweep-0.1.0.groupAccesses" . }}
{{- if .removesParts }}{{ include "chartsweep-0.1.0.grantRemoval" . }}{{ end }}
{{- range $namespace, $resources := .roles }}
{{- $kind := ternary "ClusterRole" "Role" (eq $namespace "") }}
{{- $name := include "chartsweep-0.1.0.roleName" (dict "job" $ "namespace" $namespace) }}
{{- /* Another namespace may be gone by an uninstall. Helm then stops at its Role, before it has made anything here. */}}
{{- $shift := ternary -1 0 (and (eq $.event "post-delete") (not (has $namespace (list "" $home)))) }}
{{- $metadata := include "chartsweep-0.1.0.supportMetadata" (dict "job" $ "shift" $shift "name" $name "namespace" $namespace) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata: {{- $metadata | nindent 2 }}
rules:
  {{- range $resources }}{{ include "chartsweep-0.1.0.policyRules" . }}{{ end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata: {{- $metadata | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ quote $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ include "chartsweep-0.1.0.accountName" $ | quote }}, namespace: {{ quote $home }}}
{{- end }}
{{- end }}
{{- end }}

{{/* Adds `accesses` to a job: one entry for each verb on each name. */}}
{{- define "chartsweep-0.1.0.findAccesses" -}}
{{- $_ := set . "accesses" dict }}
{{- $home := .root.Release.Namespace }}
{{- $stored := list .chart.facts.state.history }}
{{- if hasSuffix "-delete" .event }}{{ $stored = append $stored .chart.facts.state.markers }}{{ end }}
{{- range $step := .steps }}
  {{- /* A second API server has its own RBAC, but the step's backups and markers stay here. */}}
  {{- if not $step.kubeconfig }}
    {{- include "chartsweep-0.1.0.grantStep" (dict "job" $ "step" $step) }}
  {{- end }}
  {{- include "chartsweep-0.1.0.grantWhen" (dict "job" $ "step" $step) }}
  {{- range ternary $.chart.facts.state.backups list (not (empty $step.facts.backups)) }}
    {{- include "chartsweep-0.1.0.grant" (dict "job" $ "resource" .resource "verbs" (join " " .verbs) "namespace" $home "names" .names) }}
  {{- end }}
  {{- /* A marker belongs to one install, which Helm's record names. */}}
  {{- if and $step.once (or $.revision $.hook) }}{{ include "chartsweep-0.1.0.grantRecords" (dict "job" $ "spec" dict) }}{{ end }}
  {{- if $step.once }}{{ $stored = append $stored $.chart.facts.state.markers }}{{ end }}
  {{- if and (eq $.event "failure") (eq (get $step.facts "holds") "releases") (not $step.kubeconfig) (not $step.spec.always) }}
    {{- include "chartsweep-0.1.0.grantAwaitedJobs" $ }}
  {{- end }}
  {{- /* Releasing the holds of a `once` step makes its marker final. */}}
  {{- range ternary $.chart.steps list (eq (get $step.facts "holds") "releases") }}
    {{- if and .once (eq (get .facts "holds") "takes") }}{{ $stored = append $stored $.chart.facts.state.markers }}{{ end }}
  {{- end }}
{{- end }}
{{- include "chartsweep-0.1.0.grant" (dict "job" . "resource" "configmaps" "verbs" "get create patch" "namespace" $home "names" (uniq $stored)) }}
{{- with .needs }}
  {{- range $need := .of }}{{ include "chartsweep-0.1.0.grantNeed" (dict "job" $ "need" $need "spec" $.needs.spec) }}{{ end }}
{{- end }}
{{- if or .asksDeployer (and .removesParts (not .outlives)) }}
  {{- include "chartsweep-0.1.0.grant" (dict "job" . "resource" "jobs.batch" "verbs" "get" "namespace" $home "names" (list (include "chartsweep-0.1.0.jobName" .))) }}
{{- end }}
{{- end }}

{{/* A restore on failure looks at the Jobs that the plan waits for, as src/engine/awaited-jobs.ts does. */}}
{{- define "chartsweep-0.1.0.grantAwaitedJobs" -}}
{{- range .chart.steps }}
  {{- $isForward := without .events "pre-delete" "post-delete" "pre-rollback" "post-rollback" "failure" }}
  {{- if and (eq .action "wait") $isForward (not .kubeconfig) (has "jobs.batch" (.spec.resources | default list)) (not (has .spec.for (list "absent" "present"))) }}
    {{- include "chartsweep-0.1.0.grantStep" (dict "job" $ "step" (dict "facts" $.chart.facts.when "spec" (set (omit .spec) "resources" (list "jobs.batch")))) }}
  {{- end }}
{{- end }}
{{- end }}

{{/* Grants `verbs` on `resource` to `job`. With no `namespace` it is the whole cluster, and with no `names` every name. */}}
{{- define "chartsweep-0.1.0.grant" -}}
{{- $namespace := include "chartsweep-0.1.0.text" .namespace }}
{{- if has $namespace (.job.root.Values.rbac.optionalNamespaces | default list) }}{{ $namespace = "" }}{{ end }}
{{- range $name := .names | default (list "") }}
  {{- $name = include "chartsweep-0.1.0.text" $name }}
  {{- range $verb := splitList " " $.verbs }}
    {{- $access := list $namespace $.resource $verb $name }}
    {{- $_ := set $.job.accesses (join " " $access) $access }}
  {{- end }}
{{- end }}
{{- end }}

{{/* Adds `roles` to a job: verbs by namespace, resource and name, without the accesses that a wider one covers. */}}
{{- define "chartsweep-0.1.0.groupAccesses" -}}
{{- $roles := dict }}
{{- range $key, $access := .accesses }}
  {{- $namespace := index $access 0 }}{{ $resource := index $access 1 }}{{ $verb := index $access 2 }}{{ $name := index $access 3 }}
  {{- $covered := false }}
  {{- range list (list $namespace $resource $verb "") (list "" $resource $verb $name) (list "" $resource $verb "") }}
    {{- if and (ne (join " " .) $key) (hasKey $.accesses (join " " .)) }}{{ $covered = true }}{{ end }}
  {{- end }}
  {{- if not $covered }}
    {{- $role := get $roles $namespace | default dict }}
    {{- $entry := get $role $resource | default (dict "resource" $resource "verbs" dict) }}
    {{- $_ := set $entry.verbs $name (append (get $entry.verbs $name | default list) $verb) }}
    {{- $_ := set $roles $namespace (set $role $resource $entry) }}
  {{- end }}
{{- end }}
{{- $_ := set . "roles" $roles }}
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
