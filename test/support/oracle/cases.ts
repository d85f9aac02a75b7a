// Installs and upgrades that were each written to meet one behaviour of Helm or of the API server.

import { dump } from 'js-yaml';
import { api } from '../api.ts';
import { unique } from '../cleanup.ts';
import { enforceQuota } from '../enforced.ts';
import { eventually, untilRejected } from '../eventually.ts';
import { hasCondition, type Manifest } from '../objects.ts';
import { copyRecord, recordRef, setStatus } from '../records.ts';
import {
  account,
  autoscaler,
  binding,
  budget,
  CONTAINER,
  claim,
  configMap,
  cronJob,
  daemonSet,
  deployment,
  edited,
  hook,
  job,
  manifest,
  named,
  POD,
  pod,
  SECRET,
  secret,
  service,
  statefulSet,
  WIDGET_FIELDS,
  widgets,
} from './objects.ts';
import type { Chart, Deployer, OracleRelease } from './release.ts';

/** Prepares the release and the cluster, and gives the chart that is to be forecast. */
type Scene = (shop: OracleRelease) => Promise<Chart | Manifest[]>;

/** `passes`, or the reason for which Helm fails. A deployer that is left out cannot run the case. */
type Outcome = string | Partial<Record<Deployer, string>>;

type Case = [title: string, outcome: Outcome, scene: Scene];

const byMethod = (clientSide: string, serverSide: string): Outcome => ({
  'Helm 3': clientSide,
  'Helm 4': serverSide,
  'Helm 4 after Helm 3': clientSide,
});
const byMajor = (helm3: string, helm4: string): Outcome => ({
  'Helm 3': helm3,
  'Helm 4': helm4,
  'Helm 4 after Helm 3': helm4,
});
const onInstall = (helm3: string, helm4 = helm3): Outcome => ({ 'Helm 3': helm3, 'Helm 4': helm4 });

const upgrade =
  (before: Manifest[], after: Manifest[], meanwhile?: (shop: OracleRelease) => Promise<unknown>): Scene =>
  async (shop) => {
    await shop.deploy(before);
    await meanwhile?.(shop);
    return after;
  };
const change = (object: Manifest, fields: Record<string, unknown>) => upgrade([object], [edited(object, fields)]);
const add = (...objects: Manifest[]) => upgrade([account], [account, ...objects]);
const addAfter = (meanwhile: (shop: OracleRelease) => Promise<unknown>, ...objects: Manifest[]) =>
  upgrade([account], [account, ...objects], meanwhile);
const drifted = (object: Manifest, patch: object, fields: Record<string, unknown> = {}) =>
  upgrade([object], [edited(object, fields)], (shop) => shop.drift(object, patch));
const withFlags =
  (scene: Scene, ...flags: string[]): Scene =>
  async (shop) => ({ templates: (await scene(shop)) as Manifest[], flags });

/** For a case whose last object depends on what the same upgrade has just written. */
const settling = ([title, outcome, scene]: Case): Case => [
  title,
  outcome,
  async (shop) => ({ templates: (await scene(shop)) as Manifest[], lastPasses: outcome === 'passes' }),
];

const NEW_SELECTOR = { 'spec.selector.matchLabels.tier': 'back' };
const CLAIM_SIZE = 'spec.volumeClaimTemplates.0.spec.resources.requests.storage';
const KEEP = { 'metadata.annotations': { 'helm.sh/resource-policy': 'keep' } };
const RECREATE = { 'spec.strategy': { type: 'Recreate' } };
const frozen = edited(configMap, { immutable: true });
const invalidMap = edited(configMap, { 'metadata.name': 'shop-broken', data: { 'not a key': 'x' } });
const failingHook = hook(invalidMap, 'post-install,post-upgrade');
const nodePorts = edited(service, { 'spec.type': 'NodePort' });
const newImage = { [`${CONTAINER}.image`]: 'localhost/absent:2' };
const inPod = (spec: object) => ({ spec: { template: { spec } } });

const foreign = (object: Manifest) => (shop: OracleRelease) => api.create(shop.here(object));
const marked =
  (object: Manifest, release = 'shop', fields = {}) =>
  (shop: OracleRelease) =>
    api.create(
      edited(shop.here(object), {
        'metadata.labels': { 'app.kubernetes.io/managed-by': 'Helm' },
        'metadata.annotations': { 'meta.helm.sh/release-name': release, 'meta.helm.sh/release-namespace': shop.ns },
        ...fields,
      }),
    );

const tryCreating = (path: string, object: Manifest) => () => api.request('POST', `${path}?dryRun=All`, object);

const quota = (hard: object) => (shop: OracleRelease) => enforceQuota(shop.ns, hard);

/** The controller counts from a copy of its own, and does not count again when an object reaches that late. */
const fullQuota = (resource: string) => async (shop: OracleRelease) => {
  const hard = { [resource]: 1 };
  await eventually(async () => {
    const probe = await api.create(shop.here(manifest('v1', 'ResourceQuota', unique('probe'), { spec: { hard } })));
    const used = await eventually(async () => (await api.get(probe)).status.used?.[resource] ?? false);
    await api.remove(probe);
    return used === '1';
  });
  await enforceQuota(shop.ns, hard);
};

/** An admission policy for this namespace's ConfigMaps and Secrets. */
const policy =
  (expression: string, operations = ['CREATE', 'UPDATE'], messageExpression?: string) =>
  async ({ ns }: OracleRelease) => {
    const create = (kind: string, spec: object) =>
      api.create(manifest('admissionregistration.k8s.io/v1', kind, ns, { spec }));
    const core = { apiGroups: [''], apiVersions: ['v1'] };
    await create('ValidatingAdmissionPolicy', {
      matchConstraints: {
        namespaceSelector: { matchLabels: { 'kubernetes.io/metadata.name': ns } },
        resourceRules: [
          { ...core, operations, resources: ['configmaps', 'secrets'] },
          { ...core, operations: ['CREATE'], resources: ['limitranges'] },
        ],
      },
      matchConditions: [{ name: 'not-helm', expression: "!request.name.startsWith('sh.helm')" }],
      validations: [{ expression: `request.name != 'probe' && (${expression})`, messageExpression }],
    });
    await create('ValidatingAdmissionPolicyBinding', { policyName: ns, validationActions: ['Deny'] });
    const probe = manifest('v1', 'LimitRange', 'probe');
    await untilRejected(tryCreating(`/api/v1/namespaces/${ns}/limitranges`, probe), 'denied request');
  };

async function served(crd: Manifest, widget: Manifest): Promise<void> {
  await eventually(async () => hasCondition(await api.get(crd), 'Established'));
  await eventually(() => api.list(widget.apiVersion, widget.kind));
  await eventually(async () => JSON.stringify(await api.request('GET', '/openapi/v3')).includes(widget.apiVersion));
}

/** A release with a Widget. Its CRD is the release's too, and `next` gives the new chart. */
const withWidget =
  (next: (objects: ReturnType<typeof widgets>, shop: OracleRelease) => Manifest[] | Promise<Manifest[]>): Scene =>
  async (shop) => {
    const { crd, widget } = widgets(shop.ns);
    await shop.deploy([crd]);
    await served(crd, widget);
    await shop.deploy([crd, widget]);
    return next({ crd, widget }, shop);
  };

const immutableFields: Case[] = [
  ["a Deployment's selector", 'immutable', change(deployment, NEW_SELECTOR)],
  ["a DaemonSet's selector", 'immutable', change(daemonSet, NEW_SELECTOR)],
  ['a larger claim template', 'immutable', change(statefulSet, { [CLAIM_SIZE]: '2Gi' })],
  ['a claim template whose size is respelled', 'passes', change(statefulSet, { [CLAIM_SIZE]: '1024Mi' })],
  ['a claim template that is invalid too', 'immutable', change(statefulSet, { [CLAIM_SIZE]: undefined })],
  ["a StatefulSet's serviceName", 'immutable', change(statefulSet, { 'spec.serviceName': 'other' })],
  ['a default that is now spelled out', 'passes', change(statefulSet, { 'spec.podManagementPolicy': 'OrderedReady' })],
  [
    'an immutable field that is dropped',
    'immutable',
    upgrade([edited(statefulSet, { 'spec.podManagementPolicy': 'Parallel' })], [statefulSet]),
  ],
  ['a Service that becomes headless', 'immutable', change(service, { 'spec.clusterIP': 'None' })],
  [
    'a Service that stops being headless',
    'passes',
    upgrade([edited(service, { 'spec.clusterIP': 'None' })], [service]),
  ],
  ['an empty clusterIP', 'passes', change(service, { 'spec.clusterIP': '' })],
  ['a Service that gives up its node ports', 'passes', upgrade([nodePorts], [service])],
  ["a Job's template", 'immutable', change(job, newImage)],
  ["a Job's template that loses its labels", 'immutable', change(job, { 'spec.template.metadata': {} })],
  ["a CronJob's template", 'passes', change(cronJob, { [`spec.jobTemplate.${CONTAINER}.image`]: 'other' })],
  ["a pod's image", 'passes', change(pod, { 'spec.containers.0.image': 'localhost/absent:2' })],
  ["a pod's arguments", 'immutable', change(pod, { 'spec.containers.1.args': ['three'] })],
  ["an immutable ConfigMap's data", 'immutable', change(frozen, { 'data.colour': 'blue' })],
  ["an immutable ConfigMap's labels", 'passes', change(frozen, { 'metadata.labels.tier': 'back' })],
  ["an immutable Secret's data", 'immutable', change(edited(secret, { immutable: true }), { 'data.password': 'eA==' })],
  [
    "an immutable Secret's same data, as stringData",
    'passes',
    change(edited(secret, { immutable: true }), { data: undefined, stringData: { password: SECRET } }),
  ],
  ["a Secret's type", 'immutable', change(secret, { type: 'kubernetes.io/basic-auth' })],
  ['a roleRef', 'immutable', change(binding, { 'roleRef.name': 'other' })],
  ["a claim's class", 'immutable', change(claim, { 'spec.storageClassName': 'other' })],
  ['a rename with a new selector', 'passes', change(deployment, { 'metadata.name': 'shop-site', ...NEW_SELECTOR })],
  [
    'a new selector, where the object has been deleted',
    'passes',
    upgrade([deployment], [edited(deployment, NEW_SELECTOR)], (shop) => api.remove(shop.here(deployment))),
  ],
  [
    'several objects at once',
    'immutable',
    upgrade(
      [deployment, job, frozen, service],
      [edited(deployment, NEW_SELECTOR), edited(job, newImage), edited(frozen, { data: {} }), service],
    ),
  ],
  [
    'a new selector, under a full quota',
    'immutable',
    upgrade([deployment], [edited(deployment, NEW_SELECTOR)], fullQuota('count/deployments.apps')),
  ],
];

const merging: Case[] = [
  ['nothing changes', 'passes', upgrade([deployment, service, secret, job], [deployment, service, secret, job])],
  ['strategy Recreate over a defaulted rollingUpdate', byMethod('passes', 'invalid'), change(deployment, RECREATE)],
  [
    'strategy Recreate with a null rollingUpdate',
    byMethod('passes', 'invalid'),
    change(deployment, { 'spec.strategy': { type: 'Recreate', rollingUpdate: null } }),
  ],
  [
    'one env name twice',
    byMethod('passes', 'invalid'),
    change(deployment, { [`${CONTAINER}.env.2`]: { name: 'SECOND', value: 'again' } }),
  ],
  [
    'one port number for two protocols',
    'passes',
    change(service, { 'spec.ports.2': { name: 'quic', port: 80, protocol: 'UDP' } }),
  ],
  ['a port that changes its number', 'passes', change(service, { 'spec.ports.0.port': 81 })],
  [
    'a probe of another kind',
    'passes',
    change(deployment, { [`${CONTAINER}.readinessProbe`]: { tcpSocket: { port: 8080 } } }),
  ],
  [
    'a value that becomes a valueFrom',
    'passes',
    change(deployment, {
      [`${CONTAINER}.env.0`]: { name: 'FIRST', valueFrom: { fieldRef: { fieldPath: 'metadata.name' } } },
    }),
  ],
  [
    'a volume of another kind',
    'passes',
    change(deployment, { [`${POD}.volumes.0`]: { name: 'scratch', configMap: { name: 'settings' } } }),
  ],
  [
    'minAvailable that becomes maxUnavailable',
    'passes',
    change(budget, { 'spec.minAvailable': undefined, 'spec.maxUnavailable': 1 }),
  ],
  [
    'nulls for optional fields',
    'passes',
    change(deployment, { 'metadata.labels': null, [`${CONTAINER}.env`]: null, [`${POD}.affinity`]: null }),
  ],
  ['a null for a required field', 'invalid', change(deployment, { [`${CONTAINER}.image`]: null })],
  ['a list item without its merge key', 'invalid', change(deployment, { [`${CONTAINER}.env.0.name`]: undefined })],
  ['an unknown field', byMethod('passes', 'invalid'), change(deployment, { 'spec.replica': 3 })],
  ['a number for a string', 'invalid', change(deployment, { [`${CONTAINER}.env.0.value`]: 1 })],
  ['a quantity that is none', 'invalid', change(deployment, { [`${CONTAINER}.resources.limits.memory`]: 'lots' })],
  ['a selector that misses its template', 'invalid', add(edited(deployment, { 'spec.selector.matchLabels.a': 'b' }))],
  ['a typo in a value', 'invalid', change(deployment, { [`${CONTAINER}.imagePullPolicy`]: 'Allways' })],
  ['a Secret that is not base64', 'invalid', change(secret, { 'data.password': `${SECRET}!` })],
  ['a Secret with a list for a string', 'invalid', change(secret, { stringData: { pin: [SECRET] } })],
  ['a name that is not allowed', 'invalid', add(named(configMap, 'Not_Valid'))],
  ['an object in a List', 'invalid', add({ ...manifest('v1', 'List', ''), items: [configMap, invalidMap] })],
  ['one new object twice', byMajor('invalid', 'passes'), add(configMap, configMap)],
  [
    'another version of the same type',
    'passes',
    change(autoscaler, { apiVersion: 'autoscaling/v1', 'spec.maxReplicas': 4 }),
  ],
];

const withText = (text: string) => change(configMap, { data: undefined, text });

const list = (...items: Manifest[]) => ({ ...manifest('v1', 'List', ''), items });
const byRevision = named(job, 'shop-migrate-{{ .Release.Revision }}');

const inSubchart = (object: Manifest) => ({ ...object, inSubchart: true });
const stamped = edited(frozen, { 'data.colour': 'shade-{{ .Release.Revision }}' });
const byPlugin =
  (scene: Scene): Scene =>
  async (shop) => ({ templates: (await scene(shop)) as Manifest[], byPlugin: true });

const oddManifests: Case[] = [
  [
    'a hook and an object of one name, of which one spells out a default',
    'passes',
    upgrade([binding], [hook(edited(binding, { 'roleRef.apiGroup': undefined }), 'pre-upgrade'), binding]),
  ],
  ['the plugin, and no object at all', 'passes', byPlugin(upgrade([account], []))],
  [
    "the plugin, and a subchart's Job that is named by the revision",
    'passes',
    byPlugin(change(inSubchart(byRevision), newImage)),
  ],
  [
    "the plugin, and the revision in a subchart's immutable data",
    'immutable',
    byPlugin(change(inSubchart(stamped), {})),
  ],
  [
    'the plugin, and a Job whose name ends in 1 beside one that is named by the revision',
    'immutable',
    async (shop) => {
      const first = named(job, 'shop-setup-1');
      const text = `---\n${dump(byRevision)}`;
      return byPlugin(change({ ...first, text }, newImage))(shop);
    },
  ],
  ['a new template for a Job that is named by the revision', 'passes', change(byRevision, newImage)],
  ['a new template for a Job whose name only ends in 1', 'immutable', change(named(job, 'shop-migrate-1'), newImage)],
  ['an unknown field in a List', 'invalid', add(list(edited(service, { 'spec.port': 1 })))],
  ["an invalid item of a List, with a hook's annotation", 'invalid', add(list(hook(invalidMap, 'pre-delete')))],
  ['a List that is a hook', 'passes', change(hook(list(configMap), 'pre-install,pre-upgrade'), {})],
  ["a Secret's value in an invalid key", 'invalid', add(secret, edited(configMap, { data: { [`${SECRET}!`]: 'x' } }))],
  ['a resourceVersion from another cluster', 'invalid', change(configMap, { 'metadata.resourceVersion': '5' })],
  ['an unquoted yes for a string', 'invalid', withText('data: {enabled: yes}')],
  ['an unquoted date for a string', 'passes', withText('data: {since: 2024-01-05}')],
  ['keys that are not strings', 'passes', withText('data: {8080: web, on: call}')],
  ['a key twice', 'passes', withText('data: {colour: red, colour: blue}')],
  ['a null value in a ConfigMap', 'passes', change(configMap, { 'data.colour': null })],
  ['a number as a label', 'invalid', change(configMap, { 'metadata.labels.version': 1.5 })],
  ['a null label', 'passes', change(configMap, { 'metadata.labels.version': null })],
  ['a label that is too long', 'invalid', change(configMap, { 'metadata.labels.chart': 'x'.repeat(64) })],
  ['annotations that are too large', 'invalid', change(configMap, { 'metadata.annotations.all': 'x'.repeat(270_000) })],
  ["a map for a Job's containers", 'invalid', add(edited(job, { [`${POD}.containers`]: {} }))],
  ['a status', 'passes', change(service, { status: { loadBalancer: {} }, 'metadata.creationTimestamp': null })],
  ['a new object with no name', 'invalid', add(edited(configMap, { metadata: { generateName: 'shop-' } }))],
  ['a new object with no apiVersion', 'invalid', add(edited(configMap, { apiVersion: undefined }))],
  ['an object twice, with other data', 'passes', upgrade([configMap], [configMap, edited(configMap, { data: {} })])],
  [
    'a cluster-scoped object with a namespace',
    'immutable',
    (shop) => {
      const priority = manifest('scheduling.k8s.io/v1', 'PriorityClass', shop.ns, { value: 1 });
      return change(shop.here(priority), { value: 2 })(shop);
    },
  ],
  [
    "an object that now names the release's namespace",
    'immutable',
    (shop) => change(deployment, { 'metadata.namespace': shop.ns, ...NEW_SELECTOR })(shop),
  ],
];

const drift: Case[] = [
  ['a count that kubectl has patched', byMethod('passes', 'conflict'), drifted(deployment, { spec: { replicas: 5 } })],
  [
    'a patched count that the chart now has too',
    'passes',
    drifted(deployment, { spec: { replicas: 5 } }, { 'spec.replicas': 5 }),
  ],
  [
    'a patched count that the chart drops',
    'passes',
    drifted(deployment, { spec: { replicas: 5 } }, { 'spec.replicas': undefined }),
  ],
  [
    'a count of 0 set through /scale',
    'passes',
    upgrade([deployment], [deployment], (shop) =>
      api.patch(shop.here(deployment), { spec: { replicas: 0 } }, { subresource: 'scale' }),
    ),
  ],
  ['a field that only kubectl sets', 'passes', drifted(deployment, { spec: { minReadySeconds: 5 } }, newImage)],
  [
    "kubectl's maxUnavailable beside the chart's minAvailable",
    'invalid',
    drifted(budget, { spec: { minAvailable: null, maxUnavailable: 1 } }),
  ],
  [
    "kubectl's mount of a volume that the chart drops",
    'invalid',
    drifted(
      deployment,
      inPod({ containers: [{ name: 'helper', volumeMounts: [{ name: 'scratch', mountPath: '/scratch' }] }] }),
      { [`${POD}.volumes`]: [{ name: 'other', emptyDir: {} }], [`${CONTAINER}.volumeMounts`]: undefined },
    ),
  ],
  [
    'an unchanged ConfigMap that was edited and then made immutable',
    byMethod('immutable', 'conflict'),
    drifted(configMap, { data: { colour: 'blue' }, immutable: true }),
  ],
  [
    'a patched count, under --server-side=false',
    { 'Helm 4': 'passes' },
    withFlags(drifted(deployment, { spec: { replicas: 5 } }), '--server-side=false'),
  ],
  [
    'a patched count, on the move to server-side apply',
    { 'Helm 4 after Helm 3': 'conflict' },
    withFlags(drifted(deployment, { spec: { replicas: 5 } }), '--server-side=true'),
  ],
  [
    "Helm 3's own fields, on the move to server-side apply",
    { 'Helm 4 after Helm 3': 'passes' },
    withFlags(change(deployment, { ...newImage, 'spec.replicas': 3 }), '--server-side=true'),
  ],
  [
    "a probe of another kind than Helm 3's, on the move to server-side apply",
    { 'Helm 4 after Helm 3': 'passes' },
    withFlags(
      change(deployment, { [`${CONTAINER}.readinessProbe`]: { tcpSocket: { port: 1 } } }),
      '--server-side=true',
    ),
  ],
];

const ownership: Case[] = [
  ['an object that exists', 'not-owned', addAfter(foreign(configMap), configMap)],
  ["another release's object", 'not-owned', addAfter(marked(configMap, 'other'), configMap)],
  ['an object with the marks for adoption', 'passes', addAfter(marked(configMap), configMap)],
  [
    'an object with only some marks',
    'not-owned',
    addAfter(marked(configMap, 'shop', { 'metadata.labels': {} }), configMap),
  ],
  [
    'an adopted object with other data',
    byMethod('passes', 'conflict'),
    addAfter(marked(configMap), edited(configMap, { 'data.colour': 'blue' })),
  ],
  [
    'an adopted object with another selector',
    byMethod('immutable', 'conflict'),
    addAfter(marked(deployment), edited(deployment, NEW_SELECTOR)),
  ],
  [
    "an object of the release's that has lost its marks",
    'passes',
    drifted(configMap, { metadata: { labels: null, annotations: null } }),
  ],
  [
    'a kept object that comes back',
    'passes',
    upgrade([account, edited(configMap, KEEP)], [account, configMap], (shop) => shop.deploy([account])),
  ],
  [
    'a kept object that comes back with another selector',
    'immutable',
    upgrade([account, edited(deployment, KEEP)], [edited(deployment, NEW_SELECTOR)], (shop) => shop.deploy([account])),
  ],
  [
    'a hook that becomes an ordinary object',
    'not-owned',
    upgrade([account, hook(configMap, 'pre-install')], [account, configMap]),
  ],
];

const history: Case[] = [
  [
    'a pending upgrade',
    'pending-release',
    upgrade([account], [account], ({ ns }) => copyRecord(ns, 1, 2, 'pending-upgrade')),
  ],
  [
    'a pending revision below a deployed one',
    'passes',
    upgrade([account], [configMap], async ({ ns }) => {
      await copyRecord(ns, 1, 2, 'pending-upgrade');
      await copyRecord(ns, 1, 3, 'deployed');
      await setStatus(recordRef(ns, 1), 'superseded');
    }),
  ],
  [
    'what a failed upgrade has created',
    'passes',
    addAfter((shop) => shop.deploy([account, configMap, failingHook], { fails: true }), configMap),
  ],
  [
    'what a failed upgrade has created, with another template',
    'immutable',
    addAfter((shop) => shop.deploy([account, job, failingHook], { fails: true }), edited(job, newImage)),
  ],
  [
    'a field that only a failed upgrade has set',
    byMethod('invalid', 'passes'),
    upgrade([budget], [budget], (shop) => {
      const other = edited(budget, { 'spec.minAvailable': undefined, 'spec.maxUnavailable': 1 });
      return shop.deploy([other, failingHook], { fails: true });
    }),
  ],
  [
    'an unchanged Secret that a failed upgrade has made immutable',
    byMethod('passes', 'immutable'),
    upgrade([secret], [secret], (shop) =>
      shop.deploy([edited(secret, { immutable: true }), failingHook], { fails: true }),
    ),
  ],
  [
    'a new selector after a failed install',
    'immutable',
    async (shop) => {
      await shop.deploy([deployment, failingHook], { fails: true });
      return [edited(deployment, NEW_SELECTOR)];
    },
  ],
  [
    'an upgrade after a rollback',
    'passes',
    upgrade([deployment], [edited(deployment, newImage)], async (shop) => {
      await shop.deploy([edited(deployment, { 'spec.replicas': 3 })]);
      await shop.helm(['rollback', 'shop', '1']);
    }),
  ],
];

const otherService = named(service, 'shop-back');
const sized = (name: string, storage: string) =>
  edited(claim, { 'metadata.name': name, 'spec.resources.requests.storage': storage });

const together: Case[] = [
  ['a missing namespace', 'denied', add(edited(configMap, { 'metadata.namespace': 'absent-namespace' }))],
  [
    'a new namespace with an object in it',
    'passes',
    async (shop) => {
      const name = `${shop.ns}-new`;
      return add(manifest('v1', 'Namespace', name), edited(configMap, { 'metadata.namespace': name }))(shop);
    },
  ],
  [
    'a new namespace with an invalid object in it',
    'invalid',
    async (shop) => {
      const name = `${shop.ns}-new`;
      return add(manifest('v1', 'Namespace', name), edited(invalidMap, { 'metadata.namespace': name }))(shop);
    },
  ],
  ['a pod with a missing account', 'denied', add(edited(pod, { 'spec.serviceAccountName': 'absent' }))],
  [
    'a pod with a new account',
    'passes',
    add(named(account, 'shop-new'), edited(pod, { 'spec.serviceAccountName': 'shop-new' })),
  ],
  [
    'an invalid pod with a new account',
    'invalid',
    add(named(account, 'shop-new'), edited(pod, { 'spec.serviceAccountName': 'shop-new', 'spec.dnsPolicy': 'Typo' })),
  ],
  ['two objects that fit a quota', 'passes', addAfter(quota({ services: 2 }), service, otherService)],
  ['two objects that each fit a quota', 'denied', addAfter(quota({ services: 1 }), service, otherService)],
  [
    'two claims that each fit a quota',
    'denied',
    addAfter(quota({ 'requests.storage': '3Gi' }), sized('shop-one', '2Gi'), sized('shop-two', '1500Mi')),
  ],
  ['a rename under a full quota', 'denied', upgrade([service], [otherService], fullQuota('services'))],
  [
    'an update under a full quota',
    'passes',
    upgrade([service], [edited(service, { 'spec.ports.0.port': 81 })], fullQuota('services')),
  ],
  [
    "a Secret quota with no room for Helm's record",
    'denied',
    upgrade([account], [account, configMap], fullQuota('secrets')),
  ],
  [
    'a rename that keeps its node port',
    'invalid',
    async (shop) => {
      await shop.deploy([nodePorts]);
      const { nodePort } = (await api.get(shop.here(service))).spec.ports[0];
      return [edited(nodePorts, { 'metadata.name': 'shop-back', 'spec.ports.0.nodePort': nodePort })];
    },
  ],
  [
    'a node port that an earlier Service gives up',
    'passes',
    async (shop) => {
      await shop.deploy([nodePorts]);
      const { nodePort } = (await api.get(shop.here(service))).spec.ports[0];
      return [service, edited(nodePorts, { 'metadata.name': 'shop-back', 'spec.ports.0.nodePort': nodePort })];
    },
  ],
  [
    'two new Services with one node port',
    'invalid',
    async (shop) => {
      const { nodePort } = (await foreign(nodePorts)(shop)).spec.ports[0];
      await api.remove(shop.here(nodePorts));
      const fixed = edited(nodePorts, { 'spec.ports.0.nodePort': nodePort });
      return add(fixed, named(fixed, 'shop-back'))(shop);
    },
  ],
  [
    'a Service with a fixed node port that changes an immutable field',
    'immutable',
    async (shop) => {
      await shop.deploy([nodePorts]);
      const { nodePort } = (await api.get(shop.here(service))).spec.ports[0];
      return [edited(nodePorts, { 'spec.clusterIP': '10.96.0.9', 'spec.ports.0.nodePort': nodePort })];
    },
  ],
  [
    'a pod that Pod Security forbids',
    'denied',
    addAfter(async ({ ns }) => {
      const labels = { 'pod-security.kubernetes.io/enforce': 'restricted' };
      await api.patch(manifest('v1', 'Namespace', ns), { metadata: { labels } });
      await untilRejected(tryCreating(`/api/v1/namespaces/${ns}/pods`, pod), 'violates PodSecurity');
    }, pod),
  ],
];

const LARGER = { 'spec.resources.requests.storage': '2Gi' };
const GROWS = { allowVolumeExpansion: true };
const storageClass = (name: string) =>
  manifest('storage.k8s.io/v1', 'StorageClass', name, { provisioner: 'absent.test/none' });
const range = (storage: string) =>
  manifest('v1', 'LimitRange', 'shop-range', {
    spec: { limits: [{ type: 'PersistentVolumeClaim', max: { storage } }] },
  });

/** A bound claim grows, while its class goes from some fields to others. */
const growth =
  (before: Record<string, unknown>, after: Record<string, unknown>, patch?: object): Scene =>
  async (shop) => {
    const [own, type] = [edited(claim, { 'spec.storageClassName': shop.ns }), storageClass(shop.ns)];
    const spec = { ...own.spec, resources: undefined, capacity: { storage: '1Gi' }, hostPath: { path: '/absent' } };
    await api.create(manifest('v1', 'PersistentVolume', shop.ns, { spec }));
    await shop.deploy([edited(type, before), own]);
    await eventually(async () => (await api.get(shop.here(own))).status.phase === 'Bound');
    if (patch) await api.patch(type, patch);
    return [edited(type, after), edited(own, LARGER)];
  };

const claimRules: Case[] = [
  ['a claim that grows as its class starts to allow it', 'passes', growth({}, GROWS)],
  ['a claim that grows as its class stops allowing it', 'denied', growth(GROWS, { allowVolumeExpansion: false })],
  ['a claim that grows, since someone else has allowed it', 'passes', growth({}, {}, GROWS)],
  ['a claim within a LimitRange that is raised', 'passes', upgrade([range('500Mi')], [range('2Gi'), claim])],
  ['a claim beyond a LimitRange that is lowered', 'denied', upgrade([range('2Gi')], [range('500Mi'), claim])],
];

const claims: Case[] = [
  ...claimRules.map(settling),
  [
    "an unchanged claim beyond somebody's LimitRange",
    byMethod('passes', 'denied'),
    upgrade([claim], [claim], async (shop) => {
      await foreign(range('500Mi'))(shop);
      const probe = tryCreating(`/api/v1/namespaces/${shop.ns}/persistentvolumeclaims`, named(claim, 'probe'));
      await untilRejected(probe, 'maximum storage usage');
    }),
  ],
  ["a class's parameters", 'immutable', (shop) => change(storageClass(shop.ns), { parameters: { a: 'b' } })(shop)],
];

const ENFORCE = 'pod-security.kubernetes.io/enforce';
const onHost = edited(pod, { 'spec.hostPID': true });

/** A namespace of the release's own goes from one level to another, and its objects from some to others. */
const leveled =
  (from: string, to: string, after: Manifest[], before: Manifest[] = []): Scene =>
  async (shop) => {
    const name = `${shop.ns}-own`;
    const own = (level: string) =>
      edited(manifest('v1', 'Namespace', name), { 'metadata.labels': { [ENFORCE]: level } });
    const inside = (objects: Manifest[]) => objects.map((it) => edited(it, { 'metadata.namespace': name }));
    await shop.deploy([own(from)]);
    await eventually(async () => Boolean(await api.get(inside([named(account, 'default')])[0])));
    if (before.length > 0) await shop.deploy([own(from), ...inside(before)]);
    return [own(to), ...inside(after)];
  };

const memory = (limits: object) =>
  manifest('v1', 'LimitRange', 'shop-range', { spec: { limits: [{ type: 'Container', ...limits }] } });
const [tight, wide] = ['100Mi', '1Gi'].map((it) => memory({ max: { memory: it } }));
const [small, large] = ['100Mi', '2Gi'].map((it) => named(memory({ default: { memory: it } }), 'shop-defaults'));
const capped = memory({ type: 'Pod', max: { memory: '1Gi' } });
const unsized = edited(pod, { 'spec.containers.0.resources': undefined });

const pods: Case[] = [
  ['a pod beyond a Pod Security level that is raised', 'denied', leveled('baseline', 'restricted', [pod])],
  ['a pod within a Pod Security level that is raised', 'passes', leveled('privileged', 'baseline', [pod])],
  ['a pod within a Pod Security level that is lowered', 'passes', leveled('restricted', 'baseline', [pod])],
  ['a pod beyond a Pod Security level that is lowered', 'denied', leveled('restricted', 'baseline', [onHost])],
  [
    'a post hook beyond a Pod Security level that is raised',
    'denied',
    leveled('privileged', 'baseline', [hook(onHost, 'post-upgrade')]),
  ],
  [
    "a pod's new image under a Pod Security level that is raised",
    'denied',
    leveled('baseline', 'restricted', [edited(pod, { 'spec.containers.0.image': 'localhost/absent:2' })], [pod]),
  ],
  [
    "a pod's new label under a Pod Security level that is raised",
    'passes',
    leveled('baseline', 'restricted', [edited(pod, { 'metadata.labels.tier': 'back' })], [pod]),
  ],
  ['a pod within a LimitRange that is raised', 'passes', upgrade([tight], [wide, pod])],
  ['a pod beyond a LimitRange that is lowered', 'denied', upgrade([wide], [tight, pod])],
  [
    "a pod that keeps to one new LimitRange by another's defaults",
    'passes',
    upgrade([configMap], [small, capped, unsized]),
  ],
  [
    'a pod whose new defaults are beyond another LimitRange',
    'denied',
    upgrade([small, capped], [large, capped, unsized]),
  ],
];

const NOT_RED = "!has(object.data) || !('colour' in object.data) || object.data.colour != 'red'";

/** They need Kubernetes 1.30. */
export const POLICY_CASES: Case[] = [
  ['a policy that denies a new object', 'denied', addAfter(policy(NOT_RED), configMap)],
  [
    'a policy that denies an update',
    'denied',
    upgrade([configMap], [edited(configMap, { 'data.size': 'small' })], policy(NOT_RED)),
  ],
  [
    'a policy that would deny an unchanged object',
    byMethod('passes', 'denied'),
    upgrade([configMap], [configMap], policy(NOT_RED)),
  ],
  [
    "a policy that asks for Helm's marks",
    'passes',
    addAfter(policy("object.metadata.annotations['meta.helm.sh/release-name'] == 'shop'"), configMap),
  ],
  [
    'a policy that denies a deletion',
    byMajor('passes', 'denied'),
    upgrade([account, configMap], [account], policy('false', ['DELETE'])),
  ],
  [
    'a policy that quotes a Secret',
    'denied',
    addAfter(policy('false', ['CREATE'], "'the password ' + object.data.password + ' is weak'"), secret),
  ],
];

const customTypes: Case[] = [
  ['an unknown kind', 'unknown-type', add(manifest('absent.test/v1', 'Gadget', 'shop-gadget'))],
  ['a version that is no longer served', 'unknown-type', change(budget, { apiVersion: 'policy/v1beta1' })],
  ['a new CRD with an object of its type', 'unknown-type', (shop) => add(...Object.values(widgets(shop.ns)))(shop)],
  [
    'an object of a type that is new in crds/',
    'unknown-type',
    async (shop) => {
      const { crd, widget } = widgets(shop.ns);
      await shop.deploy([account]);
      return { templates: [widget], crds: [crd] };
    },
  ],
  [
    'a deployed object whose type has gone',
    'removed-api',
    withWidget(async ({ crd, widget }) => {
      await api.remove(crd);
      await eventually(async () => !JSON.stringify(await api.request('GET', '/apis')).includes(widget.apiVersion));
      return [account];
    }),
  ],
  [
    "a value beyond a CRD's schema",
    'invalid',
    withWidget(({ crd, widget }) => [crd, edited(widget, { 'spec.size': 11 })]),
  ],
  settling([
    'a value that the same upgrade allows in the CRD',
    'passes',
    withWidget(({ crd, widget }) => [
      edited(crd, { [`${WIDGET_FIELDS}.size.maximum`]: 20 }),
      edited(widget, { 'spec.size': 11 }),
    ]),
  ]),
  [
    "a field that a CRD's rule makes immutable",
    'immutable',
    withWidget(({ crd, widget }) => [crd, edited(widget, { 'spec.zone': 'west' })]),
  ],
  ["a CRD's scope", 'immutable', withWidget(({ crd, widget }) => [edited(crd, { 'spec.scope': 'Cluster' }), widget])],
  [
    'a CRD that drops its stored version',
    'invalid',
    withWidget(({ crd }) => [edited(crd, { 'spec.versions.0.name': 'v2' })]),
  ],
  [
    'an unchanged custom object whose immutable field differs',
    byMethod('passes', 'conflict'),
    withWidget(async ({ crd, widget }, shop) => {
      await api.remove(shop.here(widget));
      await api.create(edited(shop.here(widget), { 'spec.zone': 'west' }));
      return [crd, widget];
    }),
  ],
];

const NOT_REPLACED = { 'helm.sh/hook-delete-policy': 'hook-failed' };
const PRE = 'pre-install,pre-upgrade';

const hooks: Case[] = [
  ['an invalid pre-upgrade hook', 'invalid', add(hook(invalidMap, 'pre-upgrade'))],
  [
    'an invalid post-upgrade hook',
    'invalid',
    add(hook(edited(job, { [`${POD}.restartPolicy`]: 'Always' }), 'post-upgrade')),
  ],
  ['an invalid hook of another event', 'passes', add(hook(invalidMap, 'pre-install,pre-delete,test'))],
  ['a hook of an unknown kind', 'unknown-type', add(hook(manifest('absent.test/v1', 'Gadget', 'shop-gadget'), PRE))],
  ['a hook that replaces its immutable self', 'passes', change(hook(frozen, PRE), { 'data.colour': 'blue' })],
  [
    'a hook that is still there, and is not replaced',
    byMethod('not-owned', 'passes'),
    change(hook(configMap, PRE, NOT_REPLACED), { 'data.colour': 'blue' }),
  ],
  [
    'a hook that deletes itself between its two events',
    'passes',
    add(hook(frozen, 'pre-upgrade,post-upgrade', { 'helm.sh/hook-delete-policy': 'hook-succeeded' })),
  ],
  [
    'a hook that is in its own way at its second event',
    byMethod('not-owned', 'passes'),
    add(hook(configMap, 'pre-upgrade,post-upgrade', NOT_REPLACED)),
  ],
  ['a pre hook with the name of a new object', byMajor('not-owned', 'passes'), add(hook(configMap, PRE), configMap)],
  [
    'an invalid object with the name of a pre hook',
    'invalid',
    upgrade([configMap], [hook(configMap, PRE), edited(configMap, { data: invalidMap.data })]),
  ],
  [
    'a pod before its account, whose weight is no integer',
    'denied',
    add(
      hook(named(account, 'shop-new'), PRE, { 'helm.sh/hook-weight': '-1.5' }),
      hook(edited(pod, { 'spec.serviceAccountName': 'shop-new' }), PRE),
    ),
  ],
  ['an object that becomes a hook', 'passes', upgrade([account, frozen], [account, hook(configMap, PRE)])],
  [
    'a hook with a generated name',
    byMethod('passes', 'invalid'),
    add(hook(edited(configMap, { metadata: { generateName: 'shop-' } }), PRE, NOT_REPLACED)),
  ],
  ["a hook that replaces somebody's object", 'passes', addAfter(foreign(frozen), hook(configMap, PRE))],
  settling([
    'a hook that replaces itself under a full quota',
    'passes',
    upgrade([hook(service, PRE)], [hook(service, PRE)], fullQuota('services')),
  ]),
  [
    'a hook and an object that each fit a quota',
    'denied',
    addAfter(quota({ services: 1 }), hook(service, PRE), otherService),
  ],
  [
    'a pre hook in a namespace that the upgrade creates',
    'denied',
    async (shop) => {
      const name = `${shop.ns}-new`;
      return add(manifest('v1', 'Namespace', name), hook(edited(configMap, { 'metadata.namespace': name }), PRE))(shop);
    },
  ],
  [
    'a post hook in a namespace that the upgrade creates',
    'passes',
    async (shop) => {
      const name = `${shop.ns}-new`;
      const inside = edited(configMap, { 'metadata.namespace': name });
      return add(manifest('v1', 'Namespace', name), hook(inside, 'post-upgrade'))(shop);
    },
  ],
];

const narrower = edited(deployment, NEW_SELECTOR);
const blue = edited(frozen, { 'data.colour': 'blue' });

const namesakes: Case[] = [
  [
    'an object with other data than the immutable hook of its name',
    'immutable',
    upgrade([frozen], [hook(blue, PRE), frozen]),
  ],
  ['an object with the data of the immutable hook of its name', 'passes', upgrade([frozen], [hook(blue, PRE), blue])],
  [
    'a new object with other data than the immutable hook of its name',
    byMajor('not-owned', 'immutable'),
    add(hook(blue, PRE), frozen),
  ],
  [
    'an object with another selector than the hook of its name',
    'immutable',
    upgrade([narrower], [hook(deployment, PRE), narrower]),
  ],
  [
    'an object that lacks a part of the selector of the hook of its name',
    byMethod('passes', 'immutable'),
    upgrade([deployment], [hook(narrower, PRE), deployment]),
  ],
  [
    'a post hook that is applied over a new immutable object',
    byMethod('not-owned', 'immutable'),
    add(frozen, hook(blue, 'post-upgrade', NOT_REPLACED)),
  ],
];

const flags: Case[] = [
  ['--take-ownership', 'passes', withFlags(addAfter(foreign(configMap), configMap), '--take-ownership')],
  [
    '--take-ownership of an object with another selector',
    byMethod('immutable', 'conflict'),
    withFlags(addAfter(foreign(deployment), edited(deployment, NEW_SELECTOR)), '--take-ownership'),
  ],
  [
    '--force-conflicts',
    { 'Helm 4': 'passes' },
    withFlags(drifted(deployment, { spec: { replicas: 5 } }), '--force-conflicts'),
  ],
  [
    '--force-replace of a selector',
    { 'Helm 3': 'immutable', 'Helm 4 after Helm 3': 'immutable' },
    withFlags(change(deployment, NEW_SELECTOR), '--force-replace'),
  ],
  [
    '--force-replace of an unchanged Job',
    { 'Helm 3': 'immutable', 'Helm 4 after Helm 3': 'immutable' },
    withFlags(change(job, {}), '--force-replace'),
  ],
  [
    "--force-replace of kubectl's field",
    { 'Helm 3': 'passes', 'Helm 4 after Helm 3': 'passes' },
    withFlags(drifted(budget, { spec: { minAvailable: null, maxUnavailable: 1 } }), '--force-replace'),
  ],
  ['--no-hooks', 'passes', withFlags(add(hook(invalidMap, PRE)), '--no-hooks')],
];

const install =
  (...objects: Manifest[]): Scene =>
  async () =>
    objects;

const installs: Case[] = [
  ['an ordinary install', onInstall('passes'), install(deployment, service, secret, claim, binding)],
  ['an install with an invalid object', onInstall('invalid'), install(service, invalidMap)],
  ['an install with an unknown field', onInstall('passes', 'invalid'), install(edited(service, { 'spec.port': 1 }))],
  [
    'an install with one env name twice',
    onInstall('passes', 'invalid'),
    install(edited(deployment, { [`${CONTAINER}.env.1.name`]: 'FIRST' })),
  ],
  ['an install with an invalid hook', onInstall('invalid'), install(account, hook(invalidMap, 'post-install'))],
  ['an install with an invalid upgrade hook', onInstall('passes'), install(account, hook(invalidMap, 'pre-upgrade'))],
  ['an install over an object', onInstall('not-owned'), (shop) => foreign(configMap)(shop).then(() => [configMap])],
  ['an install that adopts an object', onInstall('passes'), (shop) => marked(configMap)(shop).then(() => [configMap])],
  [
    'an install that adopts an object with another selector',
    onInstall('immutable', 'conflict'),
    (shop) => marked(deployment)(shop).then(() => [edited(deployment, NEW_SELECTOR)]),
  ],
  [
    'an install with a CRD among its templates, and an object',
    onInstall('unknown-type'),
    async ({ ns }) => Object.values(widgets(ns)),
  ],
  [
    'an install with a CRD in crds/, and an object',
    onInstall('passes'),
    async ({ ns }) => ({ crds: [widgets(ns).crd], templates: [widgets(ns).widget] }),
  ],
];

export const CASES = [
  ...immutableFields,
  ...merging,
  ...oddManifests,
  ...drift,
  ...ownership,
  ...history,
  ...together,
  ...customTypes,
  ...hooks,
  ...flags,
  ...installs,
  ...claims,
  ...pods.map(settling),
  ...namesakes,
];
