{{/* Adds to the chart the values that have to be worked out, and what is known of the program that renders it. */}}
{{- define "chartsweep-0.1.0.readValues" -}}
{{- $root := .root }}{{ $values := $root.Values }}
{{- $_ := set . "name" (include "chartsweep-0.1.0.name" $root) }}
{{- $_ := set . "account" (include "chartsweep-0.1.0.renderText" (dict "root" $root "path" "serviceAccount.name" "value" $values.serviceAccount.name)) }}
{{- $_ := set . "storageNamespace" (include "chartsweep-0.1.0.renderText" (dict "root" $root "path" "storageNamespace" "value" $values.storageNamespace)) }}
{{- $_ := set . "timeoutSeconds" (include "chartsweep-0.1.0.seconds" (dict "path" "timeout" "value" $values.timeout) | int) }}
{{- include "chartsweep-0.1.0.readImage" . }}
{{- /* Helm's own release builds know their Git commit. Programs that embed Helm, such as Flux, Fleet and werf, do not. */}}
{{- $_ := set . "isHelmCommand" $root.Capabilities.HelmVersion.GitCommit }}
{{- /* Only a render that asked a cluster lists kinds among its API versions. */}}
{{- $served := $root.Capabilities.APIVersions }}
{{- $_ := set . "knowsTypes" ($served.Has "apps/v1/Deployment") }}
{{- /* A namespace's admin cannot grant KEDA's rules, so `auto` leaves them out where KEDA is known to be absent. */}}
{{- $mayHaveKeda := or ($served.Has "keda.sh/v1alpha1") ($served.Has "keda.sh/v1alpha1/ScaledObject") (not .knowsTypes) }}
{{- $_ := set . "grantsKeda" (ternary $values.rbac.keda $mayHaveKeda (kindIs "bool" $values.rbac.keda)) }}
{{- end }}

{{/* Adds `image` and `pullSecrets`. Parent charts spell their global settings in several ways, and `global.image` may be a string. */}}
{{- define "chartsweep-0.1.0.readImage" -}}
{{- $image := .root.Values.image }}{{ $global := .root.Values.global | default dict }}
{{- $globalImage := ternary $global.image dict (kindIs "map" $global.image) }}
{{- $repository := required "chartsweep: image.repository is not set. Build the image from the project's Dockerfile, push it to a registry that the cluster can reach, and name it there." $image.repository }}
{{- with $image.registry | default $global.imageRegistry | default $globalImage.registry }}
  {{- $repository = printf "%s/%s" (trimSuffix "/" .) (regexReplaceAll "^([^/]*[.:][^/]*|localhost)/" $repository "") }}
{{- end }}
{{- $version := print ":" (include "chartsweep-0.1.0.text" $image.tag | default .root.Chart.AppVersion) }}
{{- with $image.digest }}{{ $version = print "@" . }}{{ end }}
{{- $_ := set . "image" (print $repository $version) }}

{{- /* Each setting is a name, names with commas, a {name: ...}, or a list of those. */}}
{{- $secrets := list }}
{{- range list $global.imagePullSecrets $globalImage.pullSecrets $globalImage.imagePullSecrets .root.Values.imagePullSecrets }}
  {{- range $names := ternary . (list .) (kindIs "slice" .) }}
    {{- if kindIs "map" . }}{{ $names = .name }}{{ end }}
    {{- $names = include "chartsweep-0.1.0.renderText" (dict "root" $.root "path" "imagePullSecrets" "value" $names) }}
    {{- range regexFindAll "[^,\\s]+" $names -1 }}{{ $secrets = append $secrets (dict "name" .) }}{{ end }}
  {{- end }}
{{- end }}
{{- $_ := set . "pullSecrets" (uniq $secrets) }}
{{- end }}

{{/*
Whether `lookup` works. With no cluster it finds nothing, as it does for an absent object, but a list is never empty.
Whoever can run a hook may read both of these.
*/}}
{{- define "chartsweep-0.1.0.seesCluster" -}}
{{- $home := .root.Release.Namespace }}
{{- if or (lookup "v1" "ConfigMap" $home .facts.state.history) (lookup "batch/v1" "Job" $home "") }}yes{{ end }}
{{- end }}

{{/* The duration `value` in whole seconds. The program takes none above a week. */}}
{{- define "chartsweep-0.1.0.seconds" -}}
{{- $seconds := toDate "2006-01-02Z07:00" "1970-01-01Z" | mustDateModify .value | unixEpoch }}
{{- if gt (int64 $seconds) 604800 }}{{ fail (printf "chartsweep: %s is %s, and the limit is 168h." .path .value) }}{{ end }}
{{- $seconds -}}
{{- end }}

{{/* A scalar as the program reads it. Helm holds numbers as floats, which `toString` would write as 1e+06. */}}
{{- define "chartsweep-0.1.0.text" -}}
{{- if kindIs "string" . }}{{ . }}{{ else if not (kindIs "invalid" .) }}{{ toJson . }}{{ end -}}
{{- end }}

{{/* A value as JSON, with each string and key templated on its own, so that no result can change the structure. */}}
{{- define "chartsweep-0.1.0.render" -}}
{{- $root := .root }}{{ $path := .path }}{{ $parts := list }}
{{- if kindIs "map" .value }}
  {{- range $key, $value := .value }}
    {{- $at := printf "%s.%s" $path $key | trimPrefix "." }}
    {{- $left := include "chartsweep-0.1.0.render" (dict "root" $root "path" $at "value" $key) }}
    {{- $right := include "chartsweep-0.1.0.render" (dict "root" $root "path" $at "value" $value) }}
    {{- $parts = append $parts (printf "%s:%s" $left $right) }}
  {{- end }}
  {{- printf "{%s}" (join "," $parts) }}
{{- else if kindIs "slice" .value }}
  {{- range $index, $value := .value }}
    {{- $parts = append $parts (include "chartsweep-0.1.0.render" (dict "root" $root "path" (printf "%s[%d]" $path $index) "value" $value)) }}
  {{- end }}
  {{- printf "[%s]" (join "," $parts) }}
{{- else if and (kindIs "string" .value) (contains "{{" .value) }}
  {{- $mayBeEmpty := regexMatch "\\.setMetadata\\.(labels|annotations)\\." $path }}
  {{- include "chartsweep-0.1.0.renderText" (set . "needsText" (not $mayBeEmpty)) | toJson }}
{{- else }}
  {{- toJson .value }}
{{- end }}
{{- end }}

{{/*
One scalar, templated. Helm gives a dependency its own .Chart and .Values, so a template that was written for the parent
would give another name without any error. That name could be somebody else's object, so such a template fails.
*/}}
{{- define "chartsweep-0.1.0.renderText" -}}
{{- $text := include "chartsweep-0.1.0.text" .value }}
{{- $hint := "A template here sees only .Release, .Capabilities and .Values.global, not the parent chart's name, helpers, files or other values." }}
{{- if contains "{{" $text }}
  {{- $literal := "\"(?:[^\"\\\\]|\\\\.)*\"|`[^`]*`" }}
  {{- range regexFindAll (printf "(?s)\\{\\{(?:/\\*.*?\\*/|%s|.)*?\\}\\}" $literal) $text -1 }}
    {{- $code := regexReplaceAll "\\.Values(\\.global\\b|\\s+\"global\")" . ".Global" }}
    {{- $code = regexReplaceAll (printf "(?s)/\\*.*?\\*/|%s" $literal) $code "_" }}
    {{- $unseen := regexFind "[^\\w)]\\.(Values|Chart|Files|Subcharts|Template)\\b[.\\w]*" $code | regexFind "\\..*" }}
    {{- if and (regexMatch "[^\\w.$](include|template)\\s" $code) (regexMatch "[\\s(][.$][\\s)|}]" $code) }}
      {{- $unseen = "a named template with the whole context" }}
    {{- end }}
    {{- with $unseen }}{{ fail (printf "chartsweep: %s: %q uses %s. %s" $.path $text . $hint) }}{{ end }}
  {{- end }}
  {{- /* Helm's own `tpl` needs .Template. */}}
  {{- $seen := set (pick .root "Release" "Capabilities" "Template") "Values" (dict "global" (.root.Values.global | default dict)) }}
  {{- $text = tpl $text $seen }}
{{- end }}
{{- if and .needsText (not $text) }}{{ fail (printf "chartsweep: %s: %q gives no text. %s" .path .value $hint) }}{{ end }}
{{- $text }}
{{- end }}
