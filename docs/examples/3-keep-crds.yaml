chartsweep:
  steps:
    - events: [pre-upgrade]
      setMetadata:
        resources: [customresourcedefinitions.apiextensions.k8s.io]
        names: [schedules.example.com]
        annotations: {helm.sh/resource-policy: keep}
