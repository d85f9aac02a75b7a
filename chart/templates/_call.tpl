{{/*
For a parent's call of chartsweep.jobs. Adds `context` to the call: this chart's Helm context, with the call's `values`
merged in. `Caller` in it tells this call's objects from those of the dependency's own steps, and of other calls.
*/}}
{{- define "chartsweep-0.1.0.readCall" -}}
{{- with omit . "root" "chart" "values" "alias" "crds" }}
  {{- fail (printf "chartsweep: the dict of chartsweep.jobs has %q. Its keys are root, values, alias and crds." (keys . | sortAlpha | first)) }}
{{- end }}
{{- if not (kindIs "map" .values) }}
  {{- fail "chartsweep: chartsweep.jobs needs \"values\" to be a map. Pass a template's text through fromYaml." }}
{{- end }}
{{- with .values.Error }}{{ fail (printf "chartsweep: the values for chartsweep.jobs are not a YAML map: %s" .) }}{{ end }}

{{- /* JSON gives numbers and lists the types that they have in values. */}}
{{- $given := dict }}
{{- range $key, $value := toJson .values | fromJson }}{{ if not (kindIs "invalid" $value) }}{{ $_ := set $given $key $value }}{{ end }}{{ end }}
{{- $checked := dict }}
{{- include "chartsweep-0.1.0.mergeValues" (dict "base" $checked "over" $given) }}
{{- with include "chartsweep-0.1.0.mistakes" (dict "schema" (.chart.Files.Get "call.schema.json" | fromJson) "value" $checked "path" "values") }}
  {{- fail (printf "chartsweep: the values for chartsweep.jobs have mistakes:%s" .) }}
{{- end }}

{{- include "chartsweep-0.1.0.escape" (dict "map" $given "keys" (list "name" "protectedNamespaces" "steps" "storageNamespace" "imagePullSecrets" "serviceAccount" "priorityClassName" "extraVolumes" "extraVolumeMounts")) }}
{{- range $given.extraEnv }}{{ include "chartsweep-0.1.0.escape" (dict "map" . "keys" (list "valueFrom")) }}{{ end }}
{{- $values := omit .chart.Values "steps" | toJson | fromJson }}
{{- include "chartsweep-0.1.0.mergeValues" (dict "base" $values "over" $given) }}

{{- /* Helm sets a chart's .Template only when it comes to that chart's files, which may be later. */}}
{{- $base := printf "%s/charts/%s/templates" (trimSuffix "/templates" .root.Template.BasePath) (.alias | default "chartsweep") }}
{{- $context := pick .chart "Chart" "Files" "Release" "Capabilities" }}
{{- $_ := set (set $context "Values" $values) "Template" (dict "Name" .root.Template.Name "BasePath" $base) }}
{{- $_ := set . "context" (set $context "Caller" (include "chartsweep-0.1.0.callerName" .)) }}
{{- include "chartsweep-0.1.0.mountCrds" . }}
{{- end }}

{{/* The calling file's name, or "chart" for chartsweep.yaml. A file's second call adds "-2". */}}
{{- define "chartsweep-0.1.0.callerName" -}}
{{- $file := trimPrefix (print .root.Template.BasePath "/") .root.Template.Name }}
{{- $name := regexReplaceAll "^chartsweep(-|$)" (trimSuffix (ext $file) $file) "" | default "chart" }}
{{- $calls := append (.chart.Calls | default list) $name }}
{{- $_ := set .chart "Calls" $calls }}
{{- $number := sub (len $calls) (len (without $calls $name)) }}
{{- $name }}{{ if gt $number 1 }}-{{ $number }}{{ end }}
{{- end }}

{{/* Merges `over` into `base` as Helm merges values: a map key by key, null removes a key, and all else replaces. */}}
{{- define "chartsweep-0.1.0.mergeValues" -}}
{{- range $key, $value := .over }}
  {{- if kindIs "invalid" $value }}
    {{- $_ := unset $.base $key }}
  {{- else if kindIs "map" $value }}
    {{- if not (kindIs "map" (get $.base $key)) }}{{ $_ := set $.base $key dict }}{{ end }}
    {{- include "chartsweep-0.1.0.mergeValues" (dict "base" (get $.base $key) "over" $value) }}
  {{- else }}
    {{- $_ := set $.base $key $value }}
  {{- end }}
{{- end }}
{{- end }}

{{/* Makes the braces under these `keys` of `map` come through templating as they are. JSON has "{{" only in strings. */}}
{{- define "chartsweep-0.1.0.escape" -}}
{{- range $key, $value := .map }}
  {{- if has $key $.keys }}
    {{- $_ := set $.map $key (toJson (list $value) | replace "{{" "{{`{{`}}" | fromJsonArray | first) }}
  {{- end }}
{{- end }}
{{- end }}
