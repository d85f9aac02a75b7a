// Ordinary objects of a chart, none of which starts a pod. Each has a name of its own, so that a name says which it is.
import type { Manifest } from '../objects.ts';

/** Every Secret here holds this, and no output may. */
export const SECRET = 'swordfish-7c1e';

/** A copy with other values at these paths, such as `spec.ports.0.name`. `undefined` drops a field. */
export function edited(object: Manifest, fields: Record<string, unknown>): Manifest {
  const copy = JSON.parse(JSON.stringify(object));
  for (const [path, value] of Object.entries(fields)) {
    // A key that has dots stands in brackets.
    const keys = [...path.matchAll(/\[(.*?)\]|[^.[]+/g)].map(([key, bracketed]) => bracketed ?? key);
    let parent = copy;
    for (const key of keys.slice(0, -1)) parent = parent[key] ??= {};
    parent[keys.at(-1)] = value;
  }
  return JSON.parse(JSON.stringify(copy));
}

export const manifest = (apiVersion: string, kind: string, name: string, fields: object = {}): Manifest => ({
  apiVersion,
  kind,
  metadata: { name },
  ...fields,
});

export const named = (object: Manifest, name: string) => edited(object, { 'metadata.name': name });

export const hook = (object: Manifest, event: string, annotations: object = {}) =>
  edited(object, { 'metadata.annotations': { 'helm.sh/hook': event, ...annotations } });

export const POD = 'spec.template.spec';
export const CONTAINER = `${POD}.containers.0`;

const template = (app: string, pod: object = {}) => ({
  metadata: { labels: { app, tier: 'back' } },
  spec: {
    containers: [
      {
        name: 'main',
        image: 'localhost/absent:1',
        env: [
          { name: 'FIRST', value: 'one' },
          { name: 'SECOND', value: 'two' },
        ],
        ports: [
          { name: 'http', containerPort: 8080 },
          { name: 'metrics', containerPort: 9090 },
        ],
        volumeMounts: [{ name: 'scratch', mountPath: '/scratch' }],
        readinessProbe: { httpGet: { path: '/', port: 8080 } },
        resources: { requests: { memory: '64Mi' }, limits: { memory: '128Mi' } },
      },
      { name: 'helper', image: 'localhost/absent:1', args: ['one', 'two'] },
    ],
    volumes: [{ name: 'scratch', emptyDir: {} }],
    ...pod,
  },
});

const workload = (kind: string, name: string, spec: object, pod?: object) =>
  manifest('apps/v1', kind, name, {
    spec: { selector: { matchLabels: { app: name } }, template: template(name, pod), ...spec },
  });

const claimSpec = {
  accessModes: ['ReadWriteOnce'],
  storageClassName: 'absent',
  resources: { requests: { storage: '1Gi' } },
};
const jobSpec = { suspend: true, template: template('batch', { restartPolicy: 'Never' }) };
const RBAC = 'rbac.authorization.k8s.io';

export const deployment = workload('Deployment', 'shop-web', { replicas: 2, paused: true });
export const daemonSet = workload('DaemonSet', 'shop-agent', {}, { nodeSelector: { absent: 'true' } });
export const statefulSet = workload('StatefulSet', 'shop-db', {
  replicas: 0,
  serviceName: 'db',
  volumeClaimTemplates: [{ metadata: { name: 'data' }, spec: claimSpec }],
});
export const job = manifest('batch/v1', 'Job', 'shop-migrate', { spec: jobSpec });
export const cronJob = manifest('batch/v1', 'CronJob', 'shop-nightly', {
  spec: { suspend: true, schedule: '0 3 * * *', jobTemplate: { spec: jobSpec } },
});
export const service = manifest('v1', 'Service', 'shop-front', {
  spec: {
    selector: { app: 'shop-web' },
    ports: [
      { name: 'http', port: 80, targetPort: 8080 },
      { name: 'metrics', port: 9090 },
    ],
  },
});
export const configMap = manifest('v1', 'ConfigMap', 'shop-settings', { data: { colour: 'red', size: 'large' } });
export const secret = manifest('v1', 'Secret', 'shop-login', { data: { password: btoa(SECRET) } });
export const claim = manifest('v1', 'PersistentVolumeClaim', 'shop-uploads', { spec: claimSpec });
export const account = manifest('v1', 'ServiceAccount', 'shop-runner');
export const role = manifest(`${RBAC}/v1`, 'Role', 'shop-reader', {
  rules: [{ apiGroups: [''], resources: ['configmaps', 'pods'], verbs: ['get', 'list'] }],
});
export const binding = manifest(`${RBAC}/v1`, 'RoleBinding', 'shop-grant', {
  roleRef: { apiGroup: RBAC, kind: 'Role', name: 'reader' },
  subjects: [{ kind: 'ServiceAccount', name: 'runner' }],
});
export const budget = manifest('policy/v1', 'PodDisruptionBudget', 'shop-budget', {
  spec: { minAvailable: 1, selector: { matchLabels: { app: 'web' } } },
});
export const autoscaler = manifest('autoscaling/v2', 'HorizontalPodAutoscaler', 'shop-scaler', {
  spec: { minReplicas: 1, maxReplicas: 3, scaleTargetRef: { apiVersion: 'apps/v1', kind: 'Deployment', name: 'none' } },
});
export const ingress = manifest('networking.k8s.io/v1', 'Ingress', 'shop-entry', {
  spec: { defaultBackend: { service: { name: 'front', port: { number: 80 } } }, rules: [{ host: 'shop.test' }] },
});
export const pod = manifest('v1', 'Pod', 'shop-lone', {
  spec: template('lone', { schedulingGates: [{ name: 'test/never' }] }).spec,
});

const WIDGET_SPEC = {
  type: 'object',
  properties: {
    size: { type: 'integer', maximum: 10 },
    colour: { type: 'string' },
    zone: { type: 'string', 'x-kubernetes-validations': [{ rule: 'self == oldSelf', message: 'is immutable' }] },
  },
};
export const WIDGET_FIELDS = 'spec.versions.0.schema.openAPIV3Schema.properties.spec.properties';

/** A CRD in the group `NAMESPACE.test`, and an object of its type. */
export function widgets(namespace: string) {
  const group = `${namespace}.test`;
  const schema = { openAPIV3Schema: { type: 'object', properties: { spec: WIDGET_SPEC } } };
  return {
    crd: manifest('apiextensions.k8s.io/v1', 'CustomResourceDefinition', `widgets.${group}`, {
      spec: {
        group,
        scope: 'Namespaced',
        names: { kind: 'Widget', plural: 'widgets' },
        versions: [{ name: 'v1', served: true, storage: true, schema }],
      },
    }),
    widget: manifest(`${group}/v1`, 'Widget', 'shop-gear', { spec: { size: 1, colour: 'red', zone: 'east' } }),
  };
}
