# yaml-language-server: $schema=../../plan.schema.json
# Runs only when asked: kubectl create job NAME --from=cronjob/chartsweep-manual
apiVersion: chartsweep/v1
kind: Plan
name: myapp
steps:
  - unstick: {release: myapp}
