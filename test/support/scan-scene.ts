// A whole cluster for `scan -A`: the shared one has other tests' faults in it, and must not get a dead API.
import { join } from 'node:path';
import { gzipSync } from 'node:zlib';
import { dump } from 'js-yaml';
import { idle } from './app.ts';
import { certificate } from './certificates.ts';
import { parentChart } from './charts.ts';
import { tempDir, tempFile } from './cleanup.ts';
import { helm } from './clients.ts';
import { startDaemon } from './cluster/daemon.ts';
import { cluster } from './cluster/facts.ts';
import { base64, kubeconfigText } from './cluster/kubeconfig.ts';
import { toolPath } from './cluster/tools.ts';
import { eventually } from './eventually.ts';
import { hasCondition, type Manifest } from './objects.ts';
import { start } from './process.ts';
import { expectExit, runPlan } from './runs.ts';
import { secondApiServer } from './second-api-server.ts';
import { webhookConfiguration } from './webhooks.ts';
import { podSpec, statefulSet } from './workloads.ts';

export const PASSWORD = 'hunter2-s3cret';

export const object = (kind: string, name: string, metadata = {}, rest = {}): Manifest => ({
  apiVersion: 'v1',
  kind,
  metadata: { name, ...metadata },
  ...rest,
});

const secret = (name: string) => object('Secret', name, {}, { stringData: { password: PASSWORD } });
const widget = (name: string) => ({ apiVersion: 'example.test/v1', kind: 'Widget', metadata: { name } });
const FAILING_HOOK = object('ConfigMap', 'Not_Valid', { annotations: { 'helm.sh/hook': 'post-upgrade' } });
const HOOK = { namespace: 'shop', name: 'hook' };

/** Its rules match a type that does not exist, so it is never called. */
export function webhook(name: string, resource: string, { service = HOOK, annotations = undefined, ...fields } = {}) {
  const rules = [{ apiGroups: ['none.test'], apiVersions: ['v1'], operations: ['CREATE'], resources: [resource] }];
  return webhookConfiguration('validating', name, { service, annotations, webhook: { rules, ...fields } });
}

export function definition(kind: string, service?: object): Manifest {
  const plural = `${kind.toLowerCase()}s`;
  const schema = { openAPIV3Schema: { type: 'object' } };
  const clientConfig = { service, caBundle: base64(cluster.admin.ca) };
  return {
    apiVersion: 'apiextensions.k8s.io/v1',
    kind: 'CustomResourceDefinition',
    metadata: { name: `${plural}.example.test` },
    spec: {
      group: 'example.test',
      scope: 'Namespaced',
      names: { kind, plural },
      versions: ['v1', 'v1beta1'].map((name) => ({ name, served: true, storage: name === 'v1', schema })),
      conversion: service && { strategy: 'Webhook', webhook: { conversionReviewVersions: ['v1'], clientConfig } },
    },
  };
}

/** A record as Helm writes it, for what Helm's own command line cannot make. */
export function record(
  namespace: string,
  name: string,
  version: number,
  objects: object[],
  { status = 'deployed', home = namespace } = {},
) {
  const manifest = objects.map((it) => `---\n${dump(JSON.parse(JSON.stringify(it)))}`).join('');
  const release = btoa(gzipSync(JSON.stringify({ name, namespace: home, version, manifest })).toString('base64'));
  const labels = { owner: 'helm', name, version: `${version}`, status };
  return object(
    'Secret',
    `sh.helm.release.v1.${name}.v${version}`,
    { namespace, labels },
    { type: 'helm.sh/release.v1', data: { release } },
  );
}

export const marks = (namespace: string, name: string) => ({
  'meta.helm.sh/release-name': name,
  'meta.helm.sh/release-namespace': namespace,
});

/** Starts the cluster, and fills it with what only looks like a fault. `plant` then adds the faults. */
export async function scanScene() {
  const { api, admin } = await secondApiServer();
  const kubeconfig = tempFile('kubeconfig', kubeconfigText(admin, { token: admin.token }));
  startDaemon(tempDir(), join(cluster.bin, 'kube-controller-manager'), {
    kubeconfig,
    controllers: 'statefulset',
    'leader-elect': false,
    'secure-port': 0,
  });
  for (const name of ['default', 'shop', 'data', 'flux', 'shared']) {
    await api.apply(object('Namespace', name));
    await api.apply(object('ServiceAccount', 'default', { namespace: name }));
  }

  const chartOf = (templates: object[]) => parentChart({ templates, dependency: false });
  const deploy = (major: 3 | 4, namespace: string, name: string, templates: object[], env = {}) =>
    helm(major)(['upgrade', '--install', name, chartOf(templates), '-n', namespace], {
      kubeconfig,
      env,
      allowFailure: templates.includes(FAILING_HOOK),
    });
  const service = (name: string, spec = {}) =>
    api.create(
      object('Service', name, { namespace: 'shop' }, { spec: { ports: [{ name: 'https', port: 443 }], ...spec } }),
    );

  /** No node runs the pods, so this says whether each is Ready. It gives them once there are `count`. */
  function settle(set: string, count: number, isReady: (pod) => boolean) {
    return eventually(async () => {
      const pods = await api.list('v1', 'Pod', { namespace: 'data', labelSelector: `workload=${set}` });
      for (const pod of pods) {
        const conditions = [
          { type: 'Ready', status: isReady(pod) ? 'True' : 'False', lastTransitionTime: '2020-01-01T00:00:00Z' },
        ];
        await api.patch(pod, { status: { phase: 'Running', conditions } }, { subresource: 'status' });
      }
      return pods.length === count && pods;
    });
  }
  async function applySet(name: string, version: string, spec = {}) {
    const set = await api.apply(statefulSet('data', name, { spec, container: { args: [version] } }));
    await eventually(async () => (await api.get(set))?.status?.observedGeneration === set.metadata.generation);
  }
  async function stuckSet(name: string, spec = {}) {
    await applySet(name, 'bad', spec);
    const [pod] = await settle(name, 1, () => false);
    await applySet(name, 'good', spec);
    return pod;
  }

  await service('hook');
  await service('down');
  await service('outside', { type: 'ExternalName', externalName: 'hook.example.test' });
  await api.create({
    apiVersion: 'discovery.k8s.io/v1',
    kind: 'EndpointSlice',
    metadata: { ...HOOK, labels: { 'kubernetes.io/service-name': 'hook' } },
    addressType: 'IPv4',
    ports: [{ name: 'https', port: 443 }],
    // No request matches a webhook's rules and no object needs converting, so nothing is ever sent there.
    endpoints: [{ addresses: ['192.0.2.1'] }],
  });
  for (const crd of [await api.create(definition('Widget')), await api.create(definition('Gadget', HOOK))]) {
    await eventually(async () => hasCondition(await api.get(crd), 'Established'));
  }
  await eventually(() => api.list('example.test/v1', 'Widget'));

  const shop = [idle('api'), secret('login'), webhook('shop-checks', 'orders')];
  const blog = [idle('blog')];
  const kept = object('ConfigMap', 'kept', { annotations: { 'helm.sh/resource-policy': 'keep' } });
  const hook = object('ConfigMap', 'hook', { annotations: { 'helm.sh/hook': 'pre-install' } });
  const inConfigMaps = { HELM_DRIVER: 'configmap' };
  await deploy(4, 'shop', 'shop', [...shop, kept, hook]);
  await deploy(4, 'shop', 'shop', shop);
  await deploy(3, 'shop', 'blog', blog, inConfigMaps);
  // What a failed upgrade made is still wanted, and so is what the deployed revision has.
  await deploy(3, 'shop', 'blog', [idle('blog-next'), FAILING_HOOK], inConfigMaps);

  const made = (name: string, annotations: object, fieldManager: string, metadata = {}) =>
    api.create(object('ConfigMap', name, { namespace: 'shop', annotations, ...metadata }), { fieldManager });
  const owner = await made('copy', marks('shop', 'shop'), 'an-operator');
  const ownerReferences = [{ apiVersion: 'v1', kind: 'ConfigMap', name: 'copy', uid: owner.metadata.uid }];
  await made('owned', marks('shop', 'shop'), 'helm', { ownerReferences });
  const tracked = { 'argocd.argoproj.io/tracking-id': 'shop:/ConfigMap:shop/moved' };
  await made('moved', { ...marks('shop', 'left-helm'), ...tracked }, 'helm');
  // Flux keeps this release's records in another namespace.
  await made('cart', marks('shop', 'cart'), 'helm-controller');
  await api.create(record('flux', 'cart', 1, [object('ConfigMap', 'cart')], { home: 'shop' }), {
    fieldManager: 'helm-controller',
  });

  await api.create(webhook('other-rules', 'refunds'));
  await api.create(webhook('other-namespaces', 'orders', { namespaceSelector: { matchLabels: { canary: 'true' } } }));
  await api.create(webhook('external', 'orders', { service: { namespace: 'shop', name: 'outside' } }));
  await applySet('well', 'good');
  await settle('well', 1, () => true);
  await stuckSet('on-delete', { updateStrategy: { type: 'OnDelete' } });

  async function killHelmIn(name: string): Promise<void> {
    const spec = { template: { spec: podSpec({ pod: { restartPolicy: 'Never' } }) } };
    const job = {
      apiVersion: 'batch/v1',
      kind: 'Job',
      metadata: { name: 'migrate', annotations: { 'helm.sh/hook': 'pre-upgrade' } },
      spec,
    };
    await deploy(3, 'data', name, [idle(name)]);
    const args = ['upgrade', name, chartOf([idle(name), job]), '-n', 'data'];
    const { child } = start(await toolPath('helm3'), args, { env: { HOME: tempDir(), KUBECONFIG: kubeconfig } });
    await eventually(async () =>
      Boolean(await api.get({ ...job, metadata: { namespace: 'data', name: 'migrate' } })),
    ).finally(() => child.kill('SIGKILL'));
    const pending = await api.get(object('Secret', `sh.helm.release.v1.${name}.v2`, { namespace: 'data' }));
    const managedFields = pending.metadata.managedFields.map((it) => ({ ...it, time: '2020-01-01T00:00:00Z' }));
    // The server drops a write that changes nothing but those times.
    await api.patch(pending, { metadata: { managedFields, labels: { createdAt: null, modifiedAt: null } } });
  }

  async function plant() {
    const uses = { container: { envFrom: [{ configMapRef: { name: 'old-settings' } }] } };
    const claim = object(
      'PersistentVolumeClaim',
      'old-data',
      {},
      { spec: { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Gi' } } } },
    );
    const role = { apiVersion: 'rbac.authorization.k8s.io/v1', kind: 'ClusterRole', metadata: { name: 'old-role' } };
    const elsewhere = object('ConfigMap', 'old-shared', { namespace: 'shared' });
    const extras = [
      idle('old-api', uses),
      object('ConfigMap', 'old-settings'),
      widget('old-widget'),
      role,
      secret('old-login'),
      claim,
      elsewhere,
    ];
    await deploy(4, 'shop', 'shop', [...shop, ...extras, FAILING_HOOK]);
    await deploy(4, 'shop', 'shop', shop);
    const { metadata } = await api.get(idle('old-api', { ns: 'shop' }));
    const under = [{ apiVersion: 'apps/v1', kind: 'Deployment', name: 'old-api', uid: metadata.uid }];
    await api.create(
      object('Pod', 'old-api-1', { namespace: 'shop', ownerReferences: under }, { spec: podSpec(uses) }),
    );
    await made('old-cart', marks('shop', 'cart'), 'helm-controller');
    await made('lost', marks('shop', 'forgotten'), 'helm');

    const expired = { service: HOOK, caBundle: base64((await certificate({ from: -2, to: -1 })).cert) };
    await api.create(webhook('no-service', 'orders', { service: { namespace: 'gone', name: 'hook' } }));
    await api.create(
      webhook('pods-down', 'orders', { service: { namespace: 'shop', name: 'down' }, failurePolicy: 'Ignore' }),
    );
    await api.create(webhook('expired', 'parcels', { clientConfig: expired }));
    await api.create(webhook('legacy-checks', 'orders'));

    const stuck = await stuckSet('db');
    await applySet('crashing', 'bad');
    const [crashing] = await settle('crashing', 1, () => false);
    const containerStatuses = [
      {
        name: 'main',
        image: 'x',
        imageID: '',
        ready: false,
        restartCount: 9,
        state: { waiting: { reason: 'CrashLoopBackOff' } },
      },
    ];
    await api.patch(crashing, { status: { containerStatuses } }, { subresource: 'status' });

    await api.create(idle('ollama', { ns: 'shared', replicas: 2 }));
    const hold = [{ scaleDown: { namespace: 'shared', names: ['ollama'] } }];
    expectExit(await runPlan('shop', hold, { kubeconfig, args: ['--release', 'blog'] }), 0);
    await killHelmIn('queue');

    // Last, since Helm's own discovery would trip over these.
    await api.create(definition('Relic', { namespace: 'shop', name: 'down' }));
    for (const [group, name] of [
      ['metrics.test', 'gone'],
      ['slow.test', 'down'],
    ]) {
      const spec = {
        group,
        version: 'v1',
        groupPriorityMinimum: 100,
        versionPriority: 100,
        insecureSkipTLSVerify: true,
        service: { namespace: 'shop', name },
      };
      const created = await api.create({
        apiVersion: 'apiregistration.k8s.io/v1',
        kind: 'APIService',
        metadata: { name: `v1.${group}` },
        spec,
      });
      await eventually(async () => Boolean((await api.get(created))?.status?.conditions));
    }
    return {
      /** Makes the stuck pod's replacement Ready, once there is one. */
      startReplacement: () =>
        eventually(
          async () => {
            const live = await api.get(stuck);
            return live !== undefined && live.metadata.uid !== stuck.metadata.uid && settle('db', 1, () => true);
          },
          { timeout: 240_000 },
        ),
    };
  }
  return { api, admin, kubeconfig, plant };
}
