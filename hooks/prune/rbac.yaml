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
      - delete
      - get
      - list
  - apiGroups:
      - ''
    resources:
      - configmaps
    resourceNames:
      - chartsweep-holds
      - chartsweep-field-holds
    verbs:
      - get
  - apiGroups:
      - ''
    resources:
      - configmaps
    verbs:
      - list
  - apiGroups:
      - ''
    resources:
      - configmaps
    resourceNames:
      - chartsweep-history
    verbs:
      - create
      - get
      - patch
  - apiGroups:
      - ''
    resources:
      - configmaps
    resourceNames:
      - chartsweep-backup-0
      - chartsweep-backup-1
      - chartsweep-backup-2
      - chartsweep-backup-3
      - chartsweep-backup-4
      - chartsweep-backup-5
      - chartsweep-backup-6
      - chartsweep-backup-7
      - chartsweep-backup-8
      - chartsweep-backup-9
      - chartsweep-backup-10
      - chartsweep-backup-11
      - chartsweep-backup-12
      - chartsweep-backup-13
      - chartsweep-backup-14
      - chartsweep-backup-15
    verbs:
      - delete
      - get
  - apiGroups:
      - ''
    resources:
      - secrets
    resourceNames:
      - chartsweep-field-holds
    verbs:
      - get
  - apiGroups:
      - ''
    resources:
      - secrets
    resourceNames:
      - chartsweep-backup-0
      - chartsweep-backup-1
      - chartsweep-backup-2
      - chartsweep-backup-3
      - chartsweep-backup-4
      - chartsweep-backup-5
      - chartsweep-backup-6
      - chartsweep-backup-7
      - chartsweep-backup-8
      - chartsweep-backup-9
      - chartsweep-backup-10
      - chartsweep-backup-11
      - chartsweep-backup-12
      - chartsweep-backup-13
      - chartsweep-backup-14
      - chartsweep-backup-15
      - chartsweep-backup-16
      - chartsweep-backup-17
      - chartsweep-backup-18
      - chartsweep-backup-19
      - chartsweep-backup-20
      - chartsweep-backup-21
      - chartsweep-backup-22
      - chartsweep-backup-23
      - chartsweep-backup-24
      - chartsweep-backup-25
      - chartsweep-backup-26
      - chartsweep-backup-27
      - chartsweep-backup-28
      - chartsweep-backup-29
      - chartsweep-backup-30
      - chartsweep-backup-31
    verbs:
      - create
      - delete
      - get
      - patch
  - apiGroups:
      - ''
    resources:
      - persistentvolumeclaims
    verbs:
      - list
  - apiGroups:
      - ''
    resources:
      - services
    verbs:
      - list
  - apiGroups:
      - apps
    resources:
      - statefulsets
    verbs:
      - list
  - apiGroups:
      - apps
    resources:
      - daemonsets
    verbs:
      - list
  - apiGroups:
      - batch
    resources:
      - jobs
    verbs:
      - list
  - apiGroups:
      - batch
    resources:
      - cronjobs
    verbs:
      - list
  - apiGroups:
      - ''
    resources:
      - pods
    verbs:
      - list
  - apiGroups:
      - apps
    resources:
      - replicasets
    verbs:
      - list
  - apiGroups:
      - networking.k8s.io
    resources:
      - ingresses
    verbs:
      - list
  - apiGroups:
      - ''
    resources:
      - serviceaccounts
    verbs:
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
