nameReference:
  - kind: ConfigMap
    version: v1
    fieldSpecs:
      - {group: batch, kind: Job, path: metadata/name}
