chartsweep:
  steps:
    - name: no-volumes-left
      events: [pre-delete]
      timeout: 0s
      wait:
        resources: [volumes.example.com]
        allNamespaces: true
        all: true
        for: absent
