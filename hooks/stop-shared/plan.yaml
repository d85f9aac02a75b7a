# yaml-language-server: $schema=../../plan.schema.json
# Stops an app and then the shared chart that it uses. resume-shared brings both back.
apiVersion: chartsweep/v1
kind: Plan
name: myapp
steps:
  - scaleDown: {release: myapp}
  - scaleDown: {namespace: ollama-shared, release: ollama}
