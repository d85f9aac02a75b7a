chartsweep:
  steps:
    - events: [pre-delete]
      timeout: 3m
      delete:
        resources: [databases.example.com]
        all: true
