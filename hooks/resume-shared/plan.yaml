# yaml-language-server: $schema=../../plan.schema.json
# Releases what stop-shared holds. The two plans need the same name, and must run in the same namespace.
apiVersion: chartsweep/v1
kind: Plan
name: myapp
steps:
  - restore: {namespace: ollama-shared}
  - restore: {}
