chartsweep:
  steps:
    - scaleDown:
        names: ["{{ .Release.Name }}-api"]
    - restore: {}
