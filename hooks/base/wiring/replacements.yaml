apiVersion: builtin
kind: ReplacementTransformer
metadata:
  name: chartsweep
replacements:
  # The Job runs where its account is. Kustomize's own `namespace` would also move the Roles of other namespaces.
  - source: {kind: ServiceAccount, fieldPath: metadata.namespace}
    targets:
      - {select: {kind: Job}, fieldPaths: [metadata.namespace], options: {create: true}}
      - {select: {kind: CronJob}, fieldPaths: [metadata.namespace], options: {create: true}}
      - {select: {kind: ConfigMap}, fieldPaths: [metadata.namespace], options: {create: true}}
  # The image comes from the ConfigMap, so that it counts towards the Job's name.
  - source: {kind: ConfigMap, fieldPath: data.image}
    targets:
      - {select: {kind: Job}, fieldPaths: [spec.template.spec.containers.0.image]}
      - {select: {kind: CronJob}, fieldPaths: [spec.jobTemplate.spec.template.spec.containers.0.image]}
