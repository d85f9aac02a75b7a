chartsweep:
  steps:
    - name: replace-db
      recreate:
        resources: [statefulsets.apps]
        names: ["{{ .Release.Name }}-db"]
