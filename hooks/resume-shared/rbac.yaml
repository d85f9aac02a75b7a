apiVersion: v1
kind: ServiceAccount
metadata:
  name: chartsweep
  namespace: default
  labels:
    app.kubernetes.io/name: chartsweep
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: chartsweep:default
  namespace: ollama-shared
  labels:
    app.kubernetes.io/name: chartsweep
rules:
  - apiGroups:
      - apps
    resources:
      - deployments
    verbs:
      - get
      - list
      - watch
  - apiGroups:
      - apps
    resources:
      - statefulsets
    verbs:
      - get
      - list
      - watch
  - apiGroups:
      - batch
    resources:
      - cronjobs
    verbs:
      - get
      - list
      - patch
      - watch
  - apiGroups:
      - apps
    resources:
      - daemonsets
    verbs:
      - get
      - list
      - patch
      - watch
  - apiGroups:
      - keda.sh
    resources:
      - scaledobjects
    verbs:
      - get
      - list
      - patch
  - apiGroups:
      - apps
    resources:
      - deployments/scale
    verbs:
      - patch
  - apiGroups:
      - apps
    resources:
      - statefulsets/scale
    verbs:
      - patch
  - apiGroups:
      - ''
    resources:
      - configmaps
    resourceNames:
      - chartsweep-holds
    verbs:
      - create
      - delete
      - get
      - patch
  - apiGroups:
      - ''
    resources:
      - configmaps
    resourceNames:
      - chartsweep-field-holds
    verbs:
      - delete
      - get
      - patch
  - apiGroups:
      - ''
    resources:
      - secrets
    resourceNames:
      - chartsweep-field-holds
    verbs:
      - delete
      - get
      - patch
  - apiGroups:
      - ''
    resources:
      - pods
    verbs:
      - list
  - apiGroups:
      - ''
    resources:
      - events
    verbs:
      - create
      - list
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: chartsweep:default
  namespace: ollama-shared
  labels:
    app.kubernetes.io/name: chartsweep
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: chartsweep:default
subjects:
  - kind: ServiceAccount
    name: chartsweep
    namespace: default
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: chartsweep
  namespace: default
  labels:
    app.kubernetes.io/name: chartsweep
rules:
  - apiGroups:
      - apps
    resources:
      - deployments
    verbs:
      - get
      - list
      - watch
  - apiGroups:
      - apps
    resources:
      - statefulsets
    verbs:
      - get
      - list
      - watch
  - apiGroups:
      - batch
    resources:
      - cronjobs
    verbs:
      - get
      - list
      - patch
      - watch
  - apiGroups:
      - apps
    resources:
      - daemonsets
    verbs:
      - get
      - list
      - patch
      - watch
  - apiGroups:
      - keda.sh
    resources:
      - scaledobjects
    verbs:
      - get
      - list
      - patch
  - apiGroups:
      - apps
    resources:
      - deployments/scale
    verbs:
      - patch
  - apiGroups:
      - apps
    resources:
      - statefulsets/scale
    verbs:
      - patch
  - apiGroups:
      - ''
    resources:
      - configmaps
    resourceNames:
      - chartsweep-holds
    verbs:
      - create
      - delete
      - get
      - patch
  - apiGroups:
      - ''
    resources:
      - configmaps
    resourceNames:
      - chartsweep-field-holds
    verbs:
      - delete
      - get
      - patch
  - apiGroups:
      - ''
    resources:
      - configmaps
    resourceNames:
      - chartsweep-history
      - chartsweep-once
    verbs:
      - create
      - get
      - patch
  - apiGroups:
      - ''
    resources:
      - secrets
    resourceNames:
      - chartsweep-field-holds
    verbs:
      - delete
      - get
      - patch
  - apiGroups:
      - ''
    resources:
      - pods
    verbs:
      - list
  - apiGroups:
      - ''
    resources:
      - events
    verbs:
      - create
      - list
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: chartsweep
  namespace: default
  labels:
    app.kubernetes.io/name: chartsweep
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: chartsweep
subjects:
  - kind: ServiceAccount
    name: chartsweep
    namespace: default
