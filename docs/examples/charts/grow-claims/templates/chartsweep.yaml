{{- define "shop.chores" }}
steps:
  - name: grow-claims
    recreate:
      resources: [statefulsets.apps]
      names: [{{ include "shop.fullname" . }}-db]
{{- end }}
{{- if .Subcharts.chartsweep }}
{{ include "chartsweep.jobs" (dict "root" $ "values" (include "shop.chores" . | fromYaml)) }}
{{- end }}
