import { expect, test } from 'vitest';
import { deletion } from '../../src/change/builders.ts';
import { judge } from '../../src/guards/index.ts';
import { builtIn } from '../../src/kube/built-in.ts';

const object = (metadata = {}, spec = {}) => ({
  metadata: { name: 'x', namespace: 'shop', uid: '1', resourceVersion: '1', ...metadata },
  spec,
});
const remove = (resource, metadata = {}, { spec = {}, cascade = undefined, ...rest } = {}) => ({
  ...deletion({ type: builtIn(resource), object: object(metadata, spec) }, 'selected', '', cascade),
  ...rest,
});
const app = (metadata = {}, rest = {}) => remove('deployments.apps', metadata, rest);
const scaling = { op: 'hold', write: { verb: 'scale', replicas: 0 } };
const editing = {
  op: 'edit',
  write: { verb: 'set', fields: [{ path: ['metadata', 'labels', 'a'], before: null, after: 'b' }] },
};
const retaining = (policy) => ({ persistentVolumeClaimRetentionPolicy: policy });
const custom = (resource, spec, cascade = undefined) =>
  deletion({ type: { ...builtIn('deployments.apps'), resource }, object: object({}, spec) }, 'selected', '', cascade);
const CLAIMS = { volumeClaimTemplates: [{ metadata: { name: 'data' } }] };
const CLONE_SETS = 'clonesets.apps.kruise.io';
const UNITED = 'uniteddeployments.apps.kruise.io';
const NODE_POOLS = 'kafkanodepools.kafka.strimzi.io';
const ELASTIC = 'elasticsearches.elasticsearch.k8s.elastic.co';
const owner = (controller) => ({ ownerReferences: [{ kind: 'Thing', name: 't', uid: 'owner', controller }] });
const policyWith = (more = {}) => ({ allow: [], protectedNamespaces: ['prod', 'team-*'], ...more });

function verdictOn(change, policy = {}) {
  const [veto] = judge({ changes: [change] }, policyWith(policy)).vetoed;
  return veto ? `${veto.outcome}/${veto.reason}` : 'approved';
}

const BY_NAME = { found: { byName: true } };
const BY_ALL = { found: { byAll: true } };

test.for([
  ['a plain deletion', app(), 'approved'],
  ['our mark on a named object', app({ labels: { 'chartsweep/keep': 'true' } }, BY_NAME), 'kept/keep'],
  ['our mark set to false', app({ annotations: { 'chartsweep/keep': 'false' } }), 'approved'],
  ['our mark and a label edit', app({ labels: { 'chartsweep/keep': 'true' } }, editing), 'approved'],
  ["Helm's mark", app({ annotations: { 'helm.sh/resource-policy': 'keep' } }), 'kept/keep'],
  ["Helm's mark on a named object", app({ annotations: { 'helm.sh/resource-policy': 'keep' } }, BY_NAME), 'approved'],
  ...[
    ['werf.io/resource-policy', 'keep', 'kept/keep'],
    ['werf.io/resource-policy', 'skip-update, skip-delete', 'kept/keep'],
    ['werf.io/resource-policy', 'skip-create,skip-update', 'approved'],
    ['werf.io/ownership', 'anyone', 'kept/keep'],
    ['werf.io/ownership', 'release', 'approved'],
    ['kustomize.toolkit.fluxcd.io/ssa', 'Ignore', 'kept/keep'],
    ['kustomize.toolkit.fluxcd.io/ssa', 'Merge', 'approved'],
    ['cli-utils.sigs.k8s.io/on-remove', 'keep', 'kept/keep'],
    ['client.lifecycle.config.k8s.io/deletion', 'detach', 'kept/keep'],
    ['action.timoni.sh/prune', 'disabled', 'kept/keep'],
  ].map(([key, value, verdict]) => [`${key}: ${value}`, app({ annotations: { [key]: value } }), verdict]),
  ['other Argo CD options', app({ annotations: { 'argocd.argoproj.io/sync-options': 'PruneLast=false' } }), 'approved'],
  ["the downscaler's mark and a deletion", app({ annotations: { 'downscaler/exclude': 'true' } }), 'approved'],
  [
    "the downscaler's mark and a scale-down",
    app({ annotations: { 'downscaler/exclude': 'true' } }, scaling),
    'kept/keep',
  ],
  ['a hook in prune', app({ annotations: { 'helm.sh/hook': 'test' } }, { inferred: {} }), 'kept/hook'],
  ['a hook in delete', app({ annotations: { 'helm.sh/hook': 'test' } }), 'approved'],
  ['our own Job', remove('jobs.batch', { labels: { 'app.kubernetes.io/name': 'chartsweep' } }), 'kept/hook'],
  [
    'our own Job by name',
    remove('jobs.batch', { labels: { 'app.kubernetes.io/name': 'chartsweep' } }, BY_NAME),
    'approved',
  ],
  ['our watcher in scaleDown', app({ labels: { 'app.kubernetes.io/name': 'chartsweep' } }, scaling), 'kept/hook'],
  ['any owner in prune', app(owner(false), { inferred: {} }), 'kept/controlled'],
  ["prune's own owner", app(owner(true), { inferred: { ownerUid: 'owner' } }), 'approved'],
  ['a controller in scaleDown', app(owner(true), scaling), 'refused/controlled'],
  ['a mere owner in scaleDown', app(owner(false), scaling), 'approved'],
  ['a controller in delete', app(owner(true)), 'approved'],
  ['no proof', app({}, { ownership: { whose: 'theirs', evidence: 'it is theirs' } }), 'kept/foreign'],
  ['a claim', remove('persistentvolumeclaims'), 'refused/volume-loss'],
  ['a volume', remove('persistentvolumes'), 'refused/volume-loss'],
  ['a Namespace', remove('namespaces'), 'refused/volume-loss'],
  ['a CRD', remove('customresourcedefinitions.apiextensions.k8s.io'), 'refused/volume-loss'],
  ['a label on a CRD', remove('customresourcedefinitions.apiextensions.k8s.io', {}, editing), 'approved'],
  [
    'whenDeleted',
    remove('statefulsets.apps', {}, { spec: retaining({ whenDeleted: 'Delete' }) }),
    'refused/volume-loss',
  ],
  [
    'whenDeleted with orphan',
    remove('statefulsets.apps', {}, { spec: retaining({ whenDeleted: 'Delete' }), cascade: 'orphan' }),
    'approved',
  ],
  [
    'whenScaled and a deletion',
    remove('statefulsets.apps', {}, { spec: retaining({ whenScaled: 'Delete' }) }),
    'approved',
  ],
  [
    'whenScaled',
    remove('statefulsets.apps', {}, { spec: retaining({ whenScaled: 'Delete' }), ...scaling }),
    'refused/volume-loss',
  ],
  ...[
    ['ordinals/start', null, 1, 'refused/volume-loss'],
    ['ordinals', { start: 2 }, null, 'refused/volume-loss'],
    ['reserveOrdinals', null, [0], 'refused/volume-loss'],
    ['kafka', { replicas: 3 }, { replicas: 1 }, 'refused/volume-loss'],
    ['kafka', { replicas: 3 }, { replicas: 5 }, 'approved'],
    ['subsets', [{ replicas: 1 }, { replicas: 1 }], [{ replicas: 1 }], 'refused/volume-loss'],
    ['minReadySeconds', 5, 1, 'approved'],
  ].map(([pointer, before, after, verdict]) => {
    const write = { verb: 'set', fields: [{ path: ['spec', ...pointer.split('/')], before, after }] };
    return [
      `whenScaled and a patch of ${pointer} to ${JSON.stringify(after)}`,
      remove('statefulsets.apps', {}, { spec: retaining({ whenScaled: 'Delete' }), op: 'edit', write }),
      verdict,
    ];
  }),
  ['a CloneSet with no claims', custom(CLONE_SETS, { volumeClaimTemplates: [] }), 'approved'],
  ['a CloneSet with claims', custom(CLONE_SETS, CLAIMS), 'refused/volume-loss'],
  ['a CloneSet with claims, orphaned', custom(CLONE_SETS, CLAIMS, 'orphan'), 'approved'],
  ["Kruise's StatefulSet with claims", custom('statefulsets.apps.kruise.io', CLAIMS), 'approved'],
  [
    "Kruise's StatefulSet with whenDeleted",
    custom('statefulsets.apps.kruise.io', retaining({ whenDeleted: 'Delete' })),
    'refused/volume-loss',
  ],
  [
    'a UnitedDeployment of CloneSets',
    custom(UNITED, { template: { cloneSetTemplate: { spec: CLAIMS } } }),
    'refused/volume-loss',
  ],
  [
    'a UnitedDeployment of StatefulSets',
    custom(UNITED, { template: { statefulSetTemplate: { spec: CLAIMS } } }),
    'approved',
  ],
  [
    'a node pool that deletes a claim',
    custom(NODE_POOLS, { storage: { volumes: [{}, { deleteClaim: true }] } }),
    'refused/volume-loss',
  ],
  ['a node pool that keeps its claims', custom(NODE_POOLS, { storage: { deleteClaim: false } }), 'approved'],
  ['an Elasticsearch by default', custom(ELASTIC, {}), 'refused/volume-loss'],
  [
    'an Elasticsearch that keeps its claims',
    custom(ELASTIC, { volumeClaimDeletePolicy: 'DeleteOnScaledownOnly' }),
    'approved',
  ],
  ['a CloudNativePG Cluster', custom('clusters.postgresql.cnpg.io', {}), 'refused/volume-loss'],
  [
    'another type with such names',
    custom('widgets.example.com', { ...CLAIMS, storage: { volumes: 3 }, template: 'x' }),
    'approved',
  ],
  ['all in kube-system', app({ namespace: 'kube-system' }, BY_ALL), 'refused/protected-namespace'],
  [
    'all under a protected prefix',
    app({ namespace: 'team-a' }, { ...BY_ALL, ...editing }),
    'refused/protected-namespace',
  ],
  ['all in a namespace that only starts alike', app({ namespace: 'production' }, BY_ALL), 'approved'],
  ['a name in kube-system', app({ namespace: 'kube-system' }, BY_NAME), 'approved'],
  [
    'across namespaces',
    app({ namespace: 'prod' }, { found: { byName: true, acrossNamespaces: true } }),
    'kept/protected-namespace',
  ],
  [
    'a protected Namespace itself',
    remove('namespaces', { name: 'kube-public', namespace: undefined }, BY_ALL),
    'kept/protected-namespace',
  ],
  ['a Secret', remove('secrets'), 'refused/no-backup'],
])('%s', ([, change, expected]) => {
  expect(verdictOn(change)).toBe(expected);
});

test('allow waives its own guard, and the next one still applies', () => {
  const change = remove('secrets', owner(true), {
    inferred: {},
    ownership: { whose: 'theirs', evidence: 'it is theirs' },
  });
  const allowing = (...allow) => verdictOn(change, { allow });
  expect([
    allowing('foreign'),
    allowing('controlled'),
    allowing('controlled', 'foreign'),
    allowing('controlled', 'foreign', 'no-backup'),
  ]).toEqual(['kept/controlled', 'kept/foreign', 'refused/no-backup', 'approved']);
});

test('one refusal approves nothing, and maxDeletes counts earlier rounds but not kept objects', () => {
  expect(judge({ changes: [app(), remove('secrets')] }, policyWith()).approved).toEqual([]);
  const changes = [app(), app(), app({}, { ownership: { whose: 'theirs', evidence: 'it is theirs' } })];
  expect(judge({ changes }, policyWith({ maxDeletes: 2 })).approved).toHaveLength(2);
  expect(judge({ changes }, policyWith({ maxDeletes: 2 }), [app()]).refusal?.reason).toBe('too-many');
  expect(judge({ changes }, policyWith({ maxDeletes: 1 })).refusal?.message).toMatch(
    /Check that these should go: \w+ \S+, \w+ \S+\. Then set/,
  );
});

test('an empty wanted set is refused only when something would be deleted', () => {
  expect(judge({ changes: [app()], empty: 'Nothing is wanted' }, policyWith()).refusal?.reason).toBe('empty');
  expect(judge({ changes: [], empty: 'Nothing is wanted' }, policyWith()).refusal).toBeUndefined();
});
