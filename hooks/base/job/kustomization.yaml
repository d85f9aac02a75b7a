apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [job.yaml]
# The Job takes this ConfigMap's name, which ends in a hash of the plan, the image and the Job itself.
# So a change makes a new Job and no immutable-field error, and applying the same again runs nothing.
configMapGenerator:
  - name: chartsweep
    files: [job.yaml]
    options:
      labels: {app.kubernetes.io/name: chartsweep}
configurations: [name-reference.yaml]
