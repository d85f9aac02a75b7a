# yaml-language-server: $schema=../../plan.schema.json
# Starts what stop-app has stopped. Each step waits until its part is ready.
# The two plans need the same name, and must run in the same namespace.
apiVersion: chartsweep/v1
kind: Plan
name: myapp
steps:
  - name: shared
    restore: {namespace: ollama-shared, release: ollama}
  - name: database
    restore: {resources: [clusters.db.example.com], names: [pg], fields: [/spec/stop]}
  - name: app
    restore:
      resources: [deployments.apps, statefulsets.apps, cronjobs.batch, daemonsets.apps]
      release: myapp
