chartsweep:
  steps:
    - events: [post-upgrade]
      delete:
        resources: [rolebindings.rbac.authorization.k8s.io, roles.rbac.authorization.k8s.io]
        names: ["{{ .Release.Name }}-legacy"]
        allNamespaces: true
