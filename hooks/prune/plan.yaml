# yaml-language-server: $schema=../../plan.schema.json
# With no Helm record to ask, the plan lists what is wanted. The app's other Deployments go.
apiVersion: chartsweep/v1
kind: Plan
name: myapp
steps:
  - prune:
      selector: app.kubernetes.io/part-of=myapp
      wanted: [myapp-api, myapp-worker]
