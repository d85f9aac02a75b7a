{{/*
CRD files that a parent's call of chartsweep.jobs brings. They travel in ConfigMaps, and each applyCRDs step is given
their paths. A top chart's crds/ is in Helm's record already, where a second copy might not fit, so it is not mounted,
unless the step works on a second API server and cannot read that record.
*/}}

{{/* Adds `Mounted` to a call's context: each mounted file's content, by its path. */}}
{{- define "chartsweep-0.1.0.mountCrds" -}}
{{- $mounted := dict }}{{ $paths := dict }}{{ $values := .context.Values }}
{{- $isGiven := hasKey . "crds" }}
{{- if and $isGiven (not (kindIs "map" .crds)) }}
  {{- fail "chartsweep: chartsweep.jobs needs \"crds\" to be a map of file names to contents, such as .Files.Glob gives." }}
{{- end }}
{{- $files := dict }}
{{- range $name, $content := ternary .crds (.root.Files.Glob "crds/**") $isGiven }}
  {{- if or $isGiven (regexMatch "(?i)\\.(ya?ml|json)$" $name) }}{{ $_ := set $files $name $content }}{{ end }}
{{- end }}
{{- $isRecorded := and (not $isGiven) (eq $values.mode "hooks") (not (contains "/charts/" .root.Template.BasePath)) }}

{{- range $index, $step := $values.steps }}
  {{- $spec := $step.applyCRDs | default dict }}
  {{- if and (hasKey $step "applyCRDs") (not $spec.names) (not (hasKey $step "kubeconfig")) (or $isGiven (not (hasKey $spec "files"))) }}
    {{- $names := list }}
    {{- range $name := $spec.files | default (keys $files) | toStrings }}
      {{- $found := include "chartsweep-0.1.0.crdNamesInFile" (dict "name" $name "content" (get $files $name | toString)) }}
      {{- $names = concat $names (ternary $found "?" (hasKey $files $name) | splitList " ") | compact }}
    {{- end }}
    {{- if and $names (not (has "?" $names)) }}{{ $_ := set $step "applyCRDs" (set $spec "chartNames" (uniq $names | sortAlpha)) }}{{ end }}
  {{- end }}
  {{- if and (hasKey $step "applyCRDs") (ternary $isGiven (or (not $isRecorded) (hasKey $step "kubeconfig")) (hasKey $spec "files")) }}
    {{- $own := list }}
    {{- range $name := $spec.files | default (keys $files | sortAlpha) | toStrings }}
      {{- if hasKey $files $name }}
        {{- if not (hasKey $paths $name) }}
          {{- include "chartsweep-0.1.0.mountFile" (dict "mounted" $mounted "paths" $paths "name" $name "content" (get $files $name | toString)) }}
        {{- end }}
        {{- $own = concat $own (get $paths $name) }}
      {{- else if isAbs $name }}
        {{- $own = append $own $name }}
      {{- else }}
        {{- fail (printf "chartsweep: steps[%d].applyCRDs.files: %q is not among the \"crds\" of chartsweep.jobs, which are: %s." $index $name (keys $files | sortAlpha | join ", ")) }}
      {{- end }}
    {{- end }}
    {{- if not $own }}
      {{- fail (printf "chartsweep: steps[%d].applyCRDs has nothing to apply, since %s." $index (ternary "the \"crds\" of chartsweep.jobs is empty" (printf "the chart %s has no crds/" $.root.Chart.Name) $isGiven)) }}
    {{- end }}
    {{- $_ := set $step "applyCRDs" (set $spec (ternary "files" "chartFiles" $isGiven) $own) }}
  {{- end }}
{{- end }}
{{- $_ := set .context "Mounted" $mounted }}
{{- end }}

{{/* The names of a file's CRDs, each after a space. A "?" among them means that the file may have others. */}}
{{- define "chartsweep-0.1.0.crdNamesInFile" -}}
{{- $isBinary := include "chartsweep-0.1.0.isBinary" . }}
{{- /* fromYaml reads only a text's first document. */}}
{{- range print "\n" .content | replace "\r" "\n" | replace "\n..." "\n---" | splitList "\n---" }}
  {{- if or $isBinary (regexMatch "^\\S" .) }}{{ " ?" }}{{ break }}{{ end }}
  {{- include "chartsweep-0.1.0.crdNamesInObject" (dict "object" (fromYaml .)) }}
{{- end }}
{{- end }}

{{/* The same for one object, which may be a list. Its items may have the list's `kind` in place of their own. */}}
{{- define "chartsweep-0.1.0.crdNamesInObject" -}}
{{- $object := ternary .object (dict "Error" true) (kindIs "map" .object) }}
{{- $kind := $object.kind | default .kind | toString }}
{{- $name := get (ternary $object.metadata dict (kindIs "map" $object.metadata)) "name" | toString }}
{{- if kindIs "slice" $object.items }}
  {{- range $object.items }}{{ include "chartsweep-0.1.0.crdNamesInObject" (dict "object" . "kind" (trimSuffix "List" $kind)) }}{{ end }}
{{- else if and (eq $kind "CustomResourceDefinition") (regexMatch "^[a-z0-9][-a-z0-9]*(\\.[a-z0-9][-a-z0-9]*){2,}$" $name) }}
  {{- print " " $name }}
{{- else if or $object.Error (eq $kind "CustomResourceDefinition") }}
  {{- " ?" }}
{{- end }}
{{- end }}

{{/* Adds a file to `mounted`, and its paths to `paths`. Text that one ConfigMap cannot hold is cut between documents. */}}
{{- define "chartsweep-0.1.0.mountFile" -}}
{{- $room := 1000000 }}{{ $name := .name }}{{ $parts := list "" }}
{{- if not .content }}{{ fail (printf "chartsweep: the CRD file %s is empty. .Files.Get also gives nothing for a file that does not exist." $name) }}{{ end }}
{{- $isCut := and (gt (len .content) $room) (not (include "chartsweep-0.1.0.isBinary" .)) }}
{{- range $index, $piece := ternary (splitList "\n---" .content) (list .content) $isCut }}
  {{- $piece = print (ternary "" "---" (eq $index 0)) $piece (ternary "\n" "" $isCut) }}
  {{- if gt (len $piece) $room }}
    {{- fail (printf "chartsweep: the CRD file %s has %d bytes in one piece, and a ConfigMap holds %d. Pass it in \"crds\" as .br or .gz, or as several files." $name (len $piece) $room) }}
  {{- else if gt (add (len (last $parts)) (len $piece)) $room }}
    {{- $parts = append $parts $piece }}
  {{- else }}
    {{- $parts = append (initial $parts) (print (last $parts) $piece) }}
  {{- end }}
{{- end }}
{{- $paths := list }}
{{- range $parts }}
  {{- $path := printf "/chartsweep/crds/%d-%s" (len $.mounted | add1) (regexReplaceAll "[^-.\\w]" (base $name) "_") }}
  {{- $_ := set $.mounted $path . }}
  {{- $paths = append $paths $path }}
{{- end }}
{{- $_ := set .paths $name $paths }}
{{- end }}

{{/* Whether a file is compressed or in UTF-16. Other text stays text, which Helm's record packs far better than base64. */}}
{{- define "chartsweep-0.1.0.isBinary" -}}
{{- if or (regexMatch "(?i)\\.(gz|br)$" .name) (contains "\x00" .content) }}yes{{ end }}
{{- end }}

{{/* Renders the ConfigMaps, and adds their names as `fileMaps` to the Jobs that read them. All hooks share one set. */}}
{{- define "chartsweep-0.1.0.fileMaps" }}
{{- $root := .root }}{{ $mounted := .root.Mounted | default dict }}{{ $users := dict }}
{{- range $job := .jobs }}
  {{- range $step := .steps }}
    {{- range concat ($step.spec.files | default list) ($step.spec.chartFiles | default list) }}
      {{- if hasKey $mounted (toString .) }}
        {{- if has "failure" $step.events }}
          {{- fail (printf "chartsweep: %s cannot run on failure, when Helm has already removed the ConfigMaps with its files." $step.path) }}
        {{- end }}
        {{- $group := ternary "others" "hooks" (empty $job.hook) }}
        {{- $_ := set $users $group (set (get $users $group | default dict) $job.name $job) }}
      {{- end }}
    {{- end }}
  {{- end }}
{{- end }}

{{- range $group, $jobs := $users }}
  {{- $prefix := print $.name "-files" }}{{ $support := dict }}
  {{- $owner := dict "root" $root "name" $prefix "support" $support }}
  {{- if eq $group "hooks" }}
    {{- $hooks := list }}{{ $phases := list }}
    {{- range $jobs }}
      {{- $hooks = append $hooks .hook }}{{ $phases = append $phases .phase }}
      {{- $_ := set $support "weight" (min .weight (dig "weight" .weight $support)) }}
    {{- end }}
    {{- $_ := set (set $support "hook" (join "," $hooks)) "phase" (without (compact $phases) "Skip" | uniq | join ",") }}
  {{- else }}
    {{- /* A Job that is named by its content must change with the files. */}}
    {{- $sums := list }}
    {{- range $mounted }}{{ $sums = append $sums (sha256sum .) }}{{ end }}
    {{- $prefix = printf "%s-%s" $prefix (join "" $sums | sha256sum | trunc 10) }}
  {{- end }}

  {{- $maps := list }}{{ $room := 0 }}
  {{- range $path, $content := $mounted }}
    {{- if gt (len $content) $room }}{{ $maps = append $maps dict }}{{ $room = 1000000 }}{{ end }}
    {{- $room = sub $room (len $content) }}
    {{- $field := ternary "data" "binaryData" (empty (include "chartsweep-0.1.0.isBinary" (dict "name" $path "content" $content))) }}
    {{- $_ := set (last $maps) $field (set (get (last $maps) $field | default dict) (base $path) $content) }}
  {{- end }}

  {{- $names := list }}
  {{- range $index, $map := $maps }}
    {{- $names = append $names (printf "%s-%d" $prefix (add1 $index)) }}
    {{- /* Argo CD would otherwise copy the content into an annotation, which holds 256 KiB. */}}
    {{- $annotations := dict "argocd.argoproj.io/sync-options" "ServerSideApply=true" }}
    {{- include "chartsweep-0.1.0.header" (dict "job" $owner "apiVersion" "v1" "kind" "ConfigMap" "name" (last $names) "annotations" $annotations) }}
    {{- range $field, $entries := $map }}
{{ $field }}:
      {{- range $key, $content := $entries }}
  {{- /* Helm erases these words from whatever a template gives. */}}
  {{ quote $key }}: {{ ternary $content (b64enc $content) (eq $field "data") | quote | replace (print "<no " "value>") "\\x3cno value>" }}
      {{- end }}
    {{- end }}
  {{- end }}
  {{- range $jobs }}{{ $_ := set . "fileMaps" $names }}{{ end }}
{{- end }}
{{- end }}
