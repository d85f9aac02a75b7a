chartsweep:
  steps:
    - name: replace-db
      events: [pre-upgrade]
      once: larger-claims
      delete:
        resources: [statefulsets.apps]
        names: ["{{ .Release.Name }}-db"]
        cascade: orphan
