apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [cronjob.yaml]
configMapGenerator:
  - name: chartsweep
    options:
      labels: {app.kubernetes.io/name: chartsweep}
