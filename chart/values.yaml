# false renders nothing, whether or not the dependency has a condition.
enabled: true

# What to do, in order. Strings, and the keys of maps, may use .Release and .Values.global.
# With no steps the chart renders nothing.
#   - scaleDown: {namespace: ollama-shared, release: ollama}
#   - restore: {}
#   - prune: {}
steps: []

# The plan's other fields are values too:
#   name: myapp                    whose stored state this is; the default is the release
#   restoreOnFailure: true         release the holds of a run that fails or is stopped
#   protectedNamespaces: [prod-*]  besides kube-*

# hooks:  a hook Job for each event that has steps, and an ordinary Job for `rollout`.
# job:    one ordinary Job, named by its content, for `helm template` and kustomize.
# manual: a suspended CronJob for each event, for `kubectl create job --from=cronjob/NAME`.
mode: hooks

image:
  # Replaces the repository's registry. The default is global.imageRegistry or global.image.registry.
  registry: ""
  # Required when there are steps.
  repository: ""
  # The default is the chart's appVersion.
  tag: ""
  # sha256:..., which wins over the tag.
  digest: ""
  # As in a pod.
  pullPolicy: IfNotPresent

# Names, or {name: ...}. Those in global.imagePullSecrets and global.image.pullSecrets are added.
imagePullSecrets: []

# The steps send no write, and report what they would do. Helm still performs the upgrade.
dryRun: false

# The deadline of one run. The Job gets 30s more, and its pod then 25s to stop.
# Keep Helm's --timeout (5m by default) at least a minute above this.
timeout: 4m

# For `restore` and steps on `failure`: a release that stays pending this long counts as failed, as when Helm is killed.
# Keep it above the longest that an upgrade can take. Helm's --timeout applies to each hook and wait in turn.
abandonAfter: 30m

# The report's format, text or json, and the log's level.
output: text
logLevel: info

# By event. Pre hooks weigh -10 and post hooks 10, so that a chart's own hooks run between them.
hookWeights: {}

# Whether Helm prints a hook's log: auto, always or never. auto is for Helm's own command line only,
# because the annotation that asks for it crashes some programs that embed Helm, such as Flux.
hookLogs: auto

# Leave out an install's or upgrade's hook when `lookup` shows that none of its steps has work. Set it to false if a hook
# of yours that weighs -10 or less creates an object that a step deletes, or that its `when.exists` names.
skipIdleHooks: true

# Keep a hook Job that has passed, with its log, until the same event runs again. Delete hooks are never kept.
keepJobs: false

# Delete a Job this long after it has ended, also a failed one; at least 10. The rollout Job never gets it, since Helm 4
# would wait for that Job for ever. In mode job, whatever applies the manifests again then runs the Job again.
ttlSecondsAfterFinished: null

# Set this where the chart is rendered before Helm installs it, as helmfile does to patch it. Every revision then looks
# like the first, so prune lists Helm's records and the rollout Job gets a random name.
frozenRevision: false

# Where Helm keeps this release's records, if not in its namespace. Under Flux, give the HelmRelease's storageNamespace,
# which by default is the HelmRelease's own namespace.
storageNamespace: ""

# Helm's storage driver: secret or configmap. Empty means either, and the installer must be able to list both.
storageDriver: ""

# How often a failed run is retried. A bad plan and a refusal never are. The run itself already retries its requests,
# and a second run may pass only because the first did the work and failed to verify it.
backoffLimit: 0

rbac:
  # Grant each Job what its steps need, and no more.
  create: true
  # Namespaces that steps name but that may not exist. Helm cannot create a Role in a missing namespace,
  # so their rules are granted in the whole cluster instead. A scaleDown that finds nothing there only warns.
  optionalNamespaces: []
  # Whether scaleDown and restore may pause KEDA's ScaledObjects: auto, true or false. auto grants that unless the
  # cluster is known to have no KEDA. A namespace's admin cannot grant it, and needs false where KEDA is installed.
  keda: auto
  # More rules for every Job's Role, each as in a Role's `rules`. Give one `namespace` for another namespace than the
  # release's, or `allNamespaces: true` for a ClusterRole.
  extraRules: []

serviceAccount:
  # An existing account. By default each Job gets its own.
  name: ""

networkPolicy:
  # Let the pods out of a namespace that denies all egress.
  enabled: false
  # The API server's usual ports. Add `to` with its addresses to narrow this.
  egress:
    - ports:
        - {protocol: TCP, port: 443}
        - {protocol: TCP, port: 6443}

# The container's.
resources:
  requests: {cpu: 50m, memory: 64Mi}
  limits: {cpu: "1", memory: 256Mi}

# These pass Pod Security `restricted`. There is no runAsUser, so that OpenShift can choose one.
podSecurityContext:
  runAsNonRoot: true
  seccompProfile: {type: RuntimeDefault}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}

# They opt out of Istio and Linkerd, whose sidecars would keep the Job from completing.
podLabels:
  sidecar.istio.io/inject: "false"
podAnnotations:
  sidecar.istio.io/inject: "false"
  linkerd.io/inject: disabled

# Labels on every object but the pods and the watcher's ReplicaSet, which the release's selectors must not match.
commonLabels: {}
# Annotations on the Jobs.
jobAnnotations: {}

# As in a pod.
nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""

# For a step's `kubeconfig`, say. Templates work as in the steps, except in a variable's plain `value`.
extraEnv: []
extraVolumes: []
extraVolumeMounts: []
