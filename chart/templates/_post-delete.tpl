{{/*
A restore is on post-delete by default. That must not fail an uninstall, so a Job that nothing else asks for is left out
where it could not run: with the user's own roles, or when its pod needs an object that goes with the release. It is
also left out of an install that can hold nothing, since a namespace or a permission that its roles need may be missing.
*/}}
{{- define "chartsweep-0.1.0.judgePostDelete" -}}
{{- $root := .root }}{{ $values := $root.Values }}{{ $job := get .jobs "post-delete" }}
{{- $isAsked := false }}{{ $hasKubeconfig := false }}
{{- range $job.steps }}
  {{- if not .byDefault }}{{ $isAsked = true }}{{ end }}
  {{- if .kubeconfig }}{{ $hasKubeconfig = true }}{{ end }}
{{- end }}
{{- if not $isAsked }}
  {{- $secrets := list }}
  {{- range include "chartsweep-0.1.0.pullSecrets" $root | fromJsonArray }}{{ $secrets = append $secrets .name }}{{ end }}
  {{- range ternary (include "chartsweep-0.1.0.extras" $job | fromJson).volumes list $hasKubeconfig }}
    {{- with .secret }}{{ $secrets = append $secrets .secretName }}{{ end }}
  {{- end }}
  {{- $account := include "chartsweep-0.1.0.renderText" (dict "root" $root "path" "serviceAccount.name" "value" $values.serviceAccount.name) }}
  {{- $canRun := $values.rbac.create }}
  {{- /* Only a render that asked a cluster lists kinds among its API versions. */}}
  {{- if and $canRun ($root.Capabilities.APIVersions.Has "apps/v1/Deployment") }}
    {{- range $kind, $names := dict "Secret" $secrets "ServiceAccount" (list $account | compact) }}
      {{- range $names }}
        {{- $live := lookup "v1" $kind $root.Release.Namespace . }}
        {{- if or (not $live) (eq (dig "metadata" "annotations" "meta.helm.sh/release-name" "" $live) $root.Release.Name) }}{{ $canRun = false }}{{ end }}
      {{- end }}
    {{- end }}
  {{- end }}
  {{- /* Argo CD renders every sync as an install, but with no cluster to look at. */}}
  {{- if and $canRun (lookup "v1" "ConfigMap" $root.Release.Namespace "kube-root-ca.crt") }}
    {{- $mayHold := or (not $root.Release.IsInstall) $values.frozenRevision }}
    {{- range .steps }}
      {{- if and (eq (get .facts "holds") "takes") (without .events "pre-upgrade" "post-upgrade") }}{{ $mayHold = true }}{{ end }}
    {{- end }}
    {{- $canRun = $mayHold }}
    {{- /* A namespace's admin cannot grant these, and no value can be set for an uninstall. */}}
    {{- $_ := set $job "withoutKeda" (not (kindIs "bool" $values.rbac.keda)) }}
  {{- end }}
  {{- /* A PriorityClass may be the release's too, and this Job can do without. */}}
  {{- $_ := set $job "hasNoPriority" true }}
  {{- if not $canRun }}{{ $_ := unset .jobs "post-delete" }}{{ end }}
{{- end }}
{{- end }}
