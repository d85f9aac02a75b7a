chartsweep:
  steps:
    - events: [pre-delete]
      scaleDown:
        names: ["{{ .Release.Name }}-controller"]
    - events: [pre-delete]
      deleteWebhookConfigurations:
        selector: "example.com/managed-by={{ .Release.Name }}"
