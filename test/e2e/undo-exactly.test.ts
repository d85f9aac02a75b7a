// `undo` brings back what was there, less what the server made, and says what it could not.
import { expect } from 'vitest';
import { idle } from '../support/app.ts';
import {
  api,
  createCrd,
  eventually,
  expectExit,
  faultProxy,
  hasCondition,
  kubectl,
  outcomes,
  podSpec,
  podTest,
  runArgs,
  runPlan,
  startChartsweep,
  test,
  unique,
} from '../support/index.ts';
import { configMap, contentOf, historyOf, leastPrivileged, refusingToDelete, undo } from '../support/state.ts';
import { undoThoroughly } from '../support/undo-thoroughly.ts';

const RBAC = 'rbac.authorization.k8s.io';
const CRDS = 'customresourcedefinitions.apiextensions.k8s.io';
const deleting = (resource, names, allow = []) => ({
  delete: { resources: [resource], ...(names ? { names } : { all: true }) },
  allow,
});
const runOf = async (ns, ...steps) => expectExit(await runPlan(ns, steps), 0).report.run;
const stepOf = async (ns, run, code = 0) => expectExit(await undo(ns, run), code).report.steps[0];

test.for([1, 20])(
  'a 64-bit number and a status with no subresource come back exactly, among %i objects',
  async (count, { ns }) => {
    const { apiVersion, kind, resource } = await createCrd({ status: false });
    const body = '"spec":{"id":1234567890123456789,"low":-9007199254740993,"part":0.1},"status":{"phase":"Mine"}';
    const input = Array.from(
      { length: count },
      (_, at) => `{"apiVersion":"${apiVersion}","kind":"${kind}","metadata":{"name":"w${at}"},${body}}`,
    ).join('\n');
    await kubectl(['create', '-n', ns, '-f', '-'], { input });

    await undoThoroughly(ns, await runOf(ns, deleting(resource)));

    expect((await kubectl(['get', '--raw', `/apis/${apiVersion}/namespaces/${ns}/widgets/w0`])).stdout).toContain(body);
  },
);

podTest('a Job and a pod that had finished are not run again, and undo says so', async ({ ns }) => {
  const spec = podSpec({ pod: { restartPolicy: 'Never' }, container: { command: ['true'] } });
  const job = await api.create({
    apiVersion: 'batch/v1',
    kind: 'Job',
    metadata: { namespace: ns, name: 'migrate' },
    spec: { template: { spec } },
  });
  const pod = await api.create({ apiVersion: 'v1', kind: 'Pod', metadata: { namespace: ns, name: 'seed' }, spec });
  await eventually(
    async () => hasCondition(await api.get(job), 'Complete') && (await api.get(pod)).status.phase === 'Succeeded',
  );
  const run = await runOf(ns, deleting('jobs.batch', ['migrate']), deleting('pods', ['seed']));

  const step = await stepOf(ns, run);

  expect(outcomes({ steps: [step] })).toEqual({ migrate: 'unchanged/finished', seed: 'unchanged/finished' });
  expect(step.warnings).toEqual([expect.stringContaining('migrate')]);
  expect([await api.get(job), await api.get(pod)]).toEqual([undefined, undefined]);
});

test('a pod that was debugged comes back without its ephemeral containers', async ({ ns }) => {
  const spec = podSpec({ pod: { schedulerName: 'nobody' } });
  const pod = await api.create({ apiVersion: 'v1', kind: 'Pod', metadata: { namespace: ns, name: 'bare' }, spec });
  await api.patch(
    pod,
    { spec: { ephemeralContainers: [{ ...spec.containers[0], name: 'debugger' }] } },
    { subresource: 'ephemeralcontainers' },
  );

  const step = await stepOf(ns, await runOf(ns, deleting('pods', ['bare'])));

  expect(step.objects).toMatchObject([
    { outcome: 'restored', message: expect.stringContaining('without its ephemeral containers') },
  ]);
  expect((await api.get(pod)).spec).toEqual(pod.spec);
});

async function boundClaim(ns, persistentVolumeReclaimPolicy = 'Retain') {
  const [name, common] = [unique('volume'), { accessModes: ['ReadWriteOnce'], storageClassName: '' }];
  const source = { csi: { driver: 'none.example.test', volumeHandle: name } };
  const volume = await api.create({
    apiVersion: 'v1',
    kind: 'PersistentVolume',
    metadata: { name },
    spec: {
      ...common,
      ...source,
      capacity: { storage: '1Mi' },
      persistentVolumeReclaimPolicy,
      claimRef: { namespace: ns, name: 'data' },
    },
  });
  const spec = { ...common, resources: { requests: { storage: '1Mi' } } };
  const claim = await api.create({
    apiVersion: 'v1',
    kind: 'PersistentVolumeClaim',
    metadata: { namespace: ns, name: 'data' },
    spec,
  });
  const isBound = async () => (await api.get(claim))?.status.phase === 'Bound';
  await eventually(isBound);
  return { volume, claim, isBound, step: deleting('persistentvolumeclaims', ['data'], ['volume-loss']) };
}

test('a claim is bound to its retained volume again', async ({ ns }) => {
  const { volume, claim, isBound, step } = await boundClaim(ns);

  const { real } = await undoThoroughly(ns, await runOf(ns, step));

  expect(real).toEqual({ data: 'restored/re-created', [volume.metadata.name]: 'patched/rebound' });
  expect([await isBound(), (await api.get(claim)).spec.volumeName]).toEqual([true, volume.metadata.name]);
});

test('a claim and its retained volume that were both deleted are bound again', async ({ ns }) => {
  const { volume, isBound, step } = await boundClaim(ns);
  await undoThoroughly(
    ns,
    await runOf(ns, step, deleting('persistentvolumes', [volume.metadata.name], ['volume-loss'])),
  );
  expect(await isBound()).toBe(true);
});

test.for([
  ['is to be deleted', 'Delete', async () => {}, 'so is the data'],
  ['has gone', 'Retain', (volume) => api.remove(volume), 'so is the data'],
  [
    'has another claim',
    'Retain',
    (volume) => api.patch(volume, { spec: { claimRef: { name: 'other', uid: null } } }),
    'now belongs to',
  ],
])(
  'a claim whose volume %s is not brought back Lost, and undo gives the way out',
  async ([, policy, meanwhile, words], { ns }) => {
    const { volume, claim, step } = await boundClaim(ns, policy);
    const run = await runOf(ns, step);
    await meanwhile(volume);

    expect((await stepOf(ns, run, 1)).objects).toMatchObject([
      { outcome: 'failed', reason: 'unbound', message: expect.stringContaining(words) },
    ]);
    expect(await api.get(claim)).toBeUndefined();
  },
);

const service = (namespace, name, spec = {}) => ({
  apiVersion: 'v1',
  kind: 'Service',
  metadata: { namespace, name },
  spec: { ports: [{ port: 80 }], ...spec },
});

const BALANCED = { type: 'LoadBalancer', externalTrafficPolicy: 'Local' };
// Side by side, one test's Service could be given a port that another test's has just freed.
const IN_TURN = { concurrent: false };

test.for([
  ['cluster IP', ({ clusterIP }) => ({ clusterIP })],
  ['node port for 80', ({ ports }) => ({ type: 'NodePort', ports: [{ port: 80, nodePort: ports[0].nodePort }] })],
  [
    'health check node port',
    ({ healthCheckNodePort }) => ({ type: 'NodePort', ports: [{ port: 80, nodePort: healthCheckNodePort }] }),
  ],
])('a Service whose %s has been reused gets another, and undo says so', IN_TURN, async ([what, reusing], { ns }) => {
  const old = await api.create(service(ns, 'old', BALANCED));
  const run = await runOf(ns, deleting('services', ['old']));
  await eventually(() => api.create(service(ns, 'newcomer', reusing(old.spec))));

  const step = await stepOf(ns, run);

  expect(step.objects).toMatchObject([{ outcome: 'restored', message: expect.stringContaining(`its ${what} is now`) }]);
  const values = ({ spec }) => [spec.clusterIP, spec.ports[0].nodePort, spec.healthCheckNodePort];
  expect(values(await api.get(old)).filter((value, at) => value !== values(old)[at])).toHaveLength(1);
});

test('a server in trouble does not cost a Service its health check node port', IN_TURN, async ({ ns }) => {
  const old = await api.create(service(ns, 'old', BALANCED));
  const run = await runOf(ns, deleting('services', ['old']));
  const { kubeconfig } = await faultProxy({
    hook: ({ method, body }) =>
      method === 'POST' && body.includes('"healthCheckNodePort"') ? { status: 500 } : 'pass',
  });

  expectExit(await undo(ns, run, [], { kubeconfig }), 1);

  expect(await api.get(old)).toBeUndefined();
  await stepOf(ns, run);
  expect((await api.get(old)).spec.healthCheckNodePort).toBe(old.spec.healthCheckNodePort);
});

test('a Service whose author chose its address does not come back with another', async ({ ns }) => {
  const { clusterIP } = (await api.create(service(ns, 'first'))).spec;
  await api.remove(service(ns, 'first'));
  await eventually(() => api.create(service(ns, 'old', { clusterIP })));
  const run = await runOf(ns, deleting('services', ['old']));
  await eventually(() => api.create(service(ns, 'newcomer', { clusterIP })));

  expect((await stepOf(ns, run, 1)).message).toContain('already allocated');
});

async function aggregated() {
  const name = unique('aggregate');
  const role = (metadata, rest) => ({ apiVersion: `${RBAC}/v1`, kind: 'ClusterRole', metadata, ...rest });
  const whole = await api.create(
    role({ name }, { aggregationRule: { clusterRoleSelectors: [{ matchLabels: { part: name } }] } }),
  );
  const names = ['pods', 'services', 'secrets'];
  for (const it of names)
    await api.create(
      role(
        { name: `${name}-${it}`, labels: { part: name } },
        { rules: [{ apiGroups: [''], resources: [it], verbs: ['get'] }] },
      ),
    );
  await eventually(async () => (await api.get(whole)).rules?.length === 3);
  return {
    whole: await api.get(whole),
    step: deleting(`clusterroles.${RBAC}`, [...names.map((it) => `${name}-${it}`), name]),
    // What the aggregation controller sends when it has heard of a part's deletion, and not yet of the role's.
    lateWrite: () =>
      api.apply(role({ name }, { rules: [{ apiGroups: [''], resources: ['pods'], verbs: ['get'] }] }), {
        fieldManager: 'clusterrole-aggregation-controller',
      }),
  };
}

test('an aggregated ClusterRole goes before its parts, and stays gone though its controller writes it late', async ({
  ns,
}) => {
  const { whole, step, lateWrite } = await aggregated();
  let late;
  const proxy = await faultProxy({
    async hook({ method, path }, forward) {
      if (method === 'DELETE' && path.endsWith(whole.metadata.name)) late ??= forward().then(lateWrite);
      await late;
    },
  });

  expectExit(await runPlan(ns, [step], proxy), 0);

  expect(proxy.writes().find(({ method }) => method === 'DELETE').path).toMatch(new RegExp(`${whole.metadata.name}$`));
  expect(await api.get(whole)).toBeUndefined();
});

test('an aggregated ClusterRole comes back whole in place of a stub', async ({ ns }) => {
  const { whole, step, lateWrite } = await aggregated();
  const run = await runOf(ns, step);
  await lateWrite();

  expect((await undoThoroughly(ns, run)).real[whole.metadata.name]).toBe('restored/re-created');

  await eventually(async () => expect(contentOf(await api.get(whole))).toEqual(contentOf(whole)));
});

test('an edit is put back when the run was killed before it deleted the same object', async ({ ns }) => {
  const target = await api.create(configMap(ns, 'target', { labels: { stage: 'live' } }));
  const proxy = await faultProxy({
    hook({ method }) {
      if (method !== 'DELETE') return 'pass';
      killed.child.kill('SIGKILL');
      return 'stall';
    },
  });
  const plan = [
    { setMetadata: { resources: ['configmaps'], names: ['target'], labels: { stage: 'retired' } } },
    deleting('configmaps', ['target']),
  ];
  const killed = startChartsweep(runArgs(ns), { plan, kubeconfig: proxy.kubeconfig });
  await killed.result;

  expect((await undoThoroughly(ns, (await historyOf(ns)).runs[0].run)).real).toEqual({ target: 'patched/reverted' });

  expect(contentOf(await api.get(target))).toEqual(contentOf(target));
});

test.for([
  [true, 'its 2 objects'],
  [false, 'its objects, which could not be counted'],
])(
  'the report and undo tell of the objects that went with a CRD (it may list them: %s)',
  async ([mayList, words], { ns }) => {
    const { apiVersion, kind, resource } = await createCrd();
    for (const name of ['a', 'b']) await api.create({ apiVersion, kind, metadata: { namespace: ns, name } });
    const plan = [deleting(CRDS, [resource], ['volume-loss'])];
    const kubeconfig = mayList ? undefined : await leastPrivileged(ns, plan);

    const { report } = await eventually(async () => expectExit(await runPlan(ns, plan, { kubeconfig }), 0));

    for (const step of [report.steps[0], await stepOf(ns, report.run)])
      expect(step.warnings).toEqual([expect.stringContaining(words)]);
  },
);

const ownedBy = ({ apiVersion, kind, metadata: { name, uid } }) => ({
  ownerReferences: [{ apiVersion, kind, name, uid }],
});

test('a selected object that went with its owner, before its own turn, comes back too', async ({ ns }) => {
  const owner = await api.create(configMap(ns, 'owner'));
  const child = await api.create(configMap(ns, 'child', ownedBy(owner)));
  await api.create(service(ns, 'manual'));
  const endpoints = await api.create({
    apiVersion: 'v1',
    kind: 'Endpoints',
    metadata: { namespace: ns, name: 'manual' },
  });
  const proxy = await faultProxy({
    async hook({ method, path }) {
      const late = path.endsWith('/child') ? child : path.includes('/endpoints/') && endpoints;
      if (method === 'DELETE' && late) await eventually(async () => !(await api.get(late)));
    },
  });
  const step = { delete: { resources: ['configmaps', 'services', 'endpoints'], names: ['owner', 'child', 'manual'] } };

  await stepOf(ns, expectExit(await runPlan(ns, [step], proxy), 0).report.run);

  for (const object of [child, endpoints]) expect(await api.get(object)).toBeDefined();
});

test('an object whose deletion the server turned down is not brought back after someone else has deleted it', async ({
  ns,
}) => {
  const [, denied] = await Promise.all(['a', 'denied'].map((name) => api.create(configMap(ns, name))));
  const { report } = await runPlan(
    ns,
    [deleting('configmaps', ['a']), deleting('configmaps', ['denied'])],
    await refusingToDelete('denied'),
  );
  await api.remove(denied);
  expect(outcomes((await undo(ns, report.run)).report)).toEqual({ a: 'restored/re-created' });
});

test('what a finished Job owned comes back without its owner, and a Job keeps its own labels', async ({ ns }) => {
  const template = { spec: podSpec({ pod: { restartPolicy: 'Never' } }) };
  const labels = { 'example.com/ingress-controller-uid': 'mine' };
  const job = (name, spec) =>
    api.create({
      apiVersion: 'batch/v1',
      kind: 'Job',
      metadata: { namespace: ns, name, labels },
      spec: { template, ...spec },
    });
  const [done, paused] = [await job('done', { completions: 0 }), await job('paused', { suspend: true })];
  await eventually(async () => hasCondition(await api.get(done), 'Complete'));
  await api.create(configMap(ns, 'result', ownedBy(done)));

  const { real } = await undoThoroughly(
    ns,
    await runOf(ns, deleting('configmaps', ['result']), deleting('jobs.batch')),
  );

  expect(real).toEqual({ result: 'restored/re-created', done: 'unchanged/finished', paused: 'restored/re-created' });
  expect((await api.get(paused)).metadata.labels).toMatchObject(labels);
});

test('a pod comes back after its ServiceAccount, and undo tells what admission has added to it', async ({ ns }) => {
  const metadata = { namespace: ns, name: 'app' };
  await api.create({ apiVersion: 'v1', kind: 'ServiceAccount', metadata });
  const pod = (serviceAccountName) => ({
    apiVersion: 'v1',
    kind: 'Pod',
    metadata,
    spec: podSpec({ pod: { schedulerName: 'nobody', serviceAccountName } }),
  });
  await eventually(() => api.create(pod('app')));
  const run = await runOf(ns, deleting('pods', ['app']), deleting('serviceaccounts', ['app']));
  await api.create({
    apiVersion: 'v1',
    kind: 'LimitRange',
    metadata,
    spec: { limits: [{ type: 'Container', default: { memory: '8Mi' } }] },
  });
  await eventually(async () => {
    const trial = await api.request('POST', `/api/v1/namespaces/${ns}/pods?dryRun=All`, pod('default'));
    return 'kubernetes.io/limit-ranger' in trial.metadata.annotations;
  });
  const proxy = await faultProxy();

  const { report } = expectExit(await undo(ns, run, [], proxy), 0);

  expect(
    proxy
      .writes()
      .map(({ path }) => path.split('/')[5])
      .slice(0, 3),
  ).toEqual(['serviceaccounts', 'pods', 'pods']);
  expect(report.steps[0].warnings).toEqual([expect.stringContaining('the server has added')]);
});

test('undo names a workload whose hold a later run has taken over', async ({ ns }) => {
  await api.create(idle('api', { ns }));
  const [first, second] = [
    await runOf(ns, { scaleDown: { all: true } }),
    await runOf(ns, { scaleDown: { all: true } }),
  ];
  expect((await stepOf(ns, first)).objects).toMatchObject([
    { outcome: 'kept', reason: 'held', message: expect.stringContaining(second) },
  ]);
});
