// `undo` leaves to the server what the server makes, leaves to others what they have written, and names what is not back.
import { expect } from 'vitest';
import { counts, idle } from '../support/app.ts';
import { applying, ownType, version } from '../support/definitions.ts';
import {
  api,
  chartsweep,
  createCrd,
  eventually,
  expectExit,
  faultProxy,
  outcomes,
  podSpec,
  runArgs,
  runPlan,
  startChartsweep,
  test,
  unique,
} from '../support/index.ts';
import { cronJob } from '../support/pausable.ts';
import { configMap, undo } from '../support/state.ts';

const deleted = async (ns, resource, name, more = {}) =>
  expectExit(await runPlan(ns, [{ delete: { resources: [resource], names: [name] }, ...more }]), 0).report.run;

/** An undo that creates the object, and gets no further. */
async function interrupted(ns, run, name) {
  const proxy = await faultProxy({
    hook: ({ method, path }) => (method === 'PATCH' && path.includes(`/${name}`) ? { status: 400 } : 'pass'),
  });
  expectExit(await undo(ns, run, [], proxy), 1);
}

const ownersOf = ({ metadata }, field) =>
  metadata.managedFields.filter(({ fieldsV1 }) => fieldsV1['f:spec']?.[`f:${field}`]).map(({ manager }) => manager);

test('an undo that is finished later gives no manager a field that has been written since', async ({ ns }) => {
  const web = idle('web', { ns, replicas: 3, spec: { minReadySeconds: 1 } });
  await api.apply(web, { fieldManager: 'helm' });
  const run = await deleted(ns, 'deployments.apps', 'web');
  await interrupted(ns, run, 'web');
  expectExit(await runPlan(ns, [{ scaleDown: { names: ['web'] } }]), 0);
  await api.patch(web, { spec: { minReadySeconds: 2 } }, { fieldManager: 'alice' });

  expectExit(await undo(ns, run), 0);

  const live = await api.get(web);
  expect(['replicas', 'minReadySeconds', 'template'].map((it) => ownersOf(live, it))).toEqual([
    [],
    ['alice'],
    ['helm'],
  ]);
  expectExit(await runPlan(ns, [{ restore: { wait: false } }]), 0);
  expect(await counts(ns)).toEqual({ web: 3 });
});

test('a pod comes back with the priority that its class has now, and says so', async ({ ns }) => {
  const metadata = { name: unique('class') };
  const priorityClass = { apiVersion: 'scheduling.k8s.io/v1', kind: 'PriorityClass', metadata, value: 10 };
  const runtimeClass = { apiVersion: 'node.k8s.io/v1', kind: 'RuntimeClass', metadata, handler: 'none' };
  const pool = (name, cpu) => ({
    ...runtimeClass,
    overhead: { podFixed: { cpu } },
    scheduling: { nodeSelector: { pool: name } },
  });
  await Promise.all([api.create(priorityClass), api.create(pool('old', '10m'))]);
  const classes = { priorityClassName: metadata.name, runtimeClassName: metadata.name };
  const spec = podSpec({ pod: { ...classes, schedulingGates: [{ name: 'test/never' }] } });
  const pod = { apiVersion: 'v1', kind: 'Pod', metadata: { namespace: ns, name: 'alone' }, spec };
  await eventually(() => api.create(pod));
  const run = await deleted(ns, 'pods', 'alone');
  await Promise.all([api.remove(priorityClass), api.remove(runtimeClass)]);
  await Promise.all([
    api.create({ ...priorityClass, value: 20, preemptionPolicy: 'Never' }),
    api.create(pool('new', '20m')),
  ]);
  await eventually(async () => {
    const trial = await api.request('POST', `/api/v1/namespaces/${ns}/pods?dryRun=All`, pod);
    expect(trial.spec).toMatchObject({ priority: 20, nodeSelector: { pool: 'new' } });
  });

  const { report } = expectExit(await undo(ns, run), 0);

  expect((await api.get(pod)).spec).toMatchObject({ ...classes, priority: 20, overhead: { cpu: '20m' } });
  expect(report.steps[0].warnings).toEqual([
    expect.stringMatching(/spec.priority, spec.preemptionPolicy, spec.overhead/),
  ]);
});

test('what an account that Kubernetes has made again lacks is named', async ({ ns }) => {
  const account = { apiVersion: 'v1', kind: 'ServiceAccount', namespace: ns, name: 'default' };
  const { metadata } = await api.patch(account, { imagePullSecrets: [{ name: 'registry' }] });
  const { report: deletion } = await runPlan(ns, [{ delete: { resources: ['serviceaccounts'], names: ['default'] } }]);
  await eventually(async () => ![undefined, metadata.uid].includes((await api.get(account))?.metadata.uid));

  const { report } = expectExit(await undo(ns, deletion.run), 0);

  expect(outcomes(report)).toEqual({ default: 'unchanged/exists' });
  expect(report.steps[0].objects[0].message).toContain('imagePullSecrets');
  expect(report.steps[0].warnings).toEqual([expect.stringContaining(`ServiceAccount ${ns}/default`)]);
});

test('an owner that is gone is named, since the object is back without it', async ({ ns }) => {
  const owner = await api.create({ apiVersion: 'v1', kind: 'ConfigMap', metadata: { namespace: ns, name: 'owner' } });
  const ownerReferences = [{ apiVersion: 'v1', kind: 'ConfigMap', name: 'owner', uid: owner.metadata.uid }];
  await api.create({ apiVersion: 'v1', kind: 'ConfigMap', metadata: { namespace: ns, name: 'part', ownerReferences } });
  const run = await deleted(ns, 'configmaps', 'part');
  await api.remove(owner);

  const { report } = expectExit(await undo(ns, run), 0);

  expect(report.steps[0].objects).toMatchObject([
    { outcome: 'restored', message: expect.stringContaining('ConfigMap owner') },
  ]);
});

test('a killed deletion keeps no copy at zero of a workload that was stopped while it read', async ({ ns }) => {
  await api.create(idle('web', { ns, replicas: 3 }));
  let reads = 0;
  const proxy = await faultProxy({
    async hook({ method, path }) {
      if (method === 'DELETE' && killed.child.kill('SIGKILL')) return 'reset';
      if (path.endsWith('/deployments/web') && ++reads === 2) await runPlan(ns, [{ scaleDown: { names: ['web'] } }]);
      return 'pass';
    },
  });
  const plan = [{ delete: { resources: ['deployments.apps'], names: ['web'] } }];
  const killed = startChartsweep(runArgs(ns), { plan, kubeconfig: proxy.kubeconfig });
  const { logs } = await killed.result;
  const run = await deleted(ns, 'deployments.apps', 'web');
  expectExit(await chartsweep(['restore', '--all', '-n', ns]), 0);

  for (const each of [logs[0].run, run]) await undo(ns, each);

  expect(await counts(ns)).toEqual({ web: 3 });
});

test('a CronJob does not come back running while another run holds it', async ({ ns }) => {
  const nightly = await api.create(cronJob(ns, 'nightly'));
  const holding = { scaleDown: { resources: ['cronjobs.batch'], names: ['nightly'] } };
  expectExit(await runPlan(ns, [holding]), 0);
  const run = await deleted(ns, 'cronjobs.batch', 'nightly');

  expect(outcomes(expectExit(await undo(ns, run), 1).report)).toEqual({ nightly: 'failed/held' });

  expectExit(await chartsweep(['restore', '--all', '-n', ns]), 0);
  expectExit(await undo(ns, run), 0);
  expect((await api.get(nightly)).spec).toEqual(nightly.spec);
});

test('an object whose version is no longer served comes back in the stored one, or fails by the field', async ({
  ns,
}) => {
  const type = ownType();
  await type.install({ versions: [version('v1beta1', ['item', 'note'])] });
  const order = (name, fields) => ({
    apiVersion: `${type.group}/v1beta1`,
    kind: 'Order',
    metadata: { namespace: ns, name },
    ...fields,
  });
  await api.apply(order('plain', { item: 'a' }), { fieldManager: 'helm' });
  await api.create(order('noted', { item: 'b', note: 'c' }));
  const { report } = expectExit(
    await runPlan(ns, [{ delete: { resources: [type.name], names: ['plain', 'noted'] } }]),
    0,
  );
  await api.patch(type.ref, {
    spec: { versions: [version('v1'), version('v1beta1', [], { served: false, storage: false })] },
  });
  await eventually(async () =>
    expect((await api.request('GET', `/apis/${type.group}`)).versions).toMatchObject([{ version: 'v1' }]),
  );

  const undone = expectExit(await undo(ns, report.run), 1).report;

  expect(undone.steps[0].objects.toSorted((a, b) => a.name.localeCompare(b.name))).toMatchObject([
    { outcome: 'failed', message: expect.stringContaining('unknown field "note"') },
    { outcome: 'restored', message: expect.stringContaining('v1beta1 is no longer served') },
  ]);
  const { items } = await api.request('GET', type.path('v1', ns));
  expect(items).toMatchObject([
    { item: 'a', metadata: { managedFields: [{ manager: 'helm', apiVersion: `${type.group}/v1` }] } },
  ]);
});

test('an edit of an object that has been re-created since is named as not taken back', async ({ ns }) => {
  const selection = { resources: ['configmaps'], names: ['settings'] };
  await api.create({
    apiVersion: 'v1',
    kind: 'ConfigMap',
    metadata: { namespace: ns, name: 'settings', labels: { tier: 'a' } },
  });
  const edit = expectExit(await runPlan(ns, [{ setMetadata: { ...selection, labels: { tier: null } } }]), 0).report;
  expectExit(await undo(ns, await deleted(ns, 'configmaps', 'settings')), 0);

  const { report } = expectExit(await undo(ns, edit.run), 0);

  expect(report.steps[0]).toMatchObject({
    objects: [{ outcome: 'unchanged', reason: 'replaced', message: expect.stringContaining('/metadata/labels/tier') }],
    warnings: [expect.stringContaining('(replaced)')],
  });
});

test("what a custom resource's status had is named, since only its controller may write that", async ({ ns }) => {
  const { apiVersion, kind, resource } = await createCrd();
  const disk = await api.create({ apiVersion, kind, metadata: { namespace: ns, name: 'disk' } });
  await api.patch(disk, { status: { externalID: 'vol-123', observedGeneration: 1 } }, { subresource: 'status' });

  const { report } = expectExit(await undo(ns, await deleted(ns, resource, 'disk')), 0);

  expect(report.steps[0].warnings).toEqual([expect.stringContaining('it is back without status.externalID,')]);
});

test('objects get their fields back after their CRD has, and never come back without them', async ({ ns }) => {
  const type = ownType();
  await type.install({ versions: [version('v1', ['item', 'note'])] });
  const order = (name) => ({
    apiVersion: `${type.group}/v1`,
    kind: 'Order',
    metadata: { namespace: ns, name },
    note: 'a',
  });
  await Promise.all(['gone', 'edited', 'earlier'].map((name) => api.create(order(name))));
  const earlier = await deleted(ns, type.name, 'earlier');
  const { report } = expectExit(
    await runPlan(ns, [
      { delete: { resources: [type.name], names: ['gone'] } },
      { patch: { resources: [type.name], names: ['edited'], set: { '/note': null } } },
      applying(type.definition()),
    ]),
    0,
  );
  const trial = () => api.request('POST', `${type.path('v1', ns)}?dryRun=All`, order('trial'));
  await eventually(async () => !(await trial()).note);

  expect(expectExit(await undo(ns, earlier), 1).report.steps[0].message).toContain('unknown field "note"');
  for (const run of [report.run, earlier]) expectExit(await undo(ns, run), 0);

  expect((await api.request('GET', type.path('v1', ns))).items.map(({ note }) => note)).toEqual(['a', 'a', 'a']);
});

test('a patch and a hold of one field are taken back in the reverse of their order', async ({ ns }) => {
  await api.create(idle('web', { ns }));
  const maps = await Promise.all(['under', 'over'].map((name) => api.create(configMap(ns, name))));
  const setting = (name, value) => ({ resources: ['configmaps'], names: [name], set: { '/data/key': value } });
  const { report } = expectExit(
    await runPlan(ns, [
      { patch: { resources: ['deployments.apps'], names: ['web'], set: { '/spec/replicas': 3 } } },
      { scaleDown: { names: ['web'] } },
      { patch: setting('under', 'patched') },
      { hold: setting('under', 'held') },
      { hold: setting('over', 'held') },
      { patch: setting('over', 'patched') },
    ]),
    0,
  );

  expect(expectExit(await undo(ns, report.run), 0).stdout).not.toContain('changed-since');

  expect(await counts(ns)).toEqual({ web: 1 });
  for (const map of maps) expect((await api.get(map)).data).toEqual(map.data);
});

test('orphaned dependents and explicit nulls are named, since they are not as they were', async ({ ns }) => {
  const { apiVersion, kind, resource } = await createCrd();
  await api.create({ apiVersion, kind, metadata: { namespace: ns, name: 'a' }, spec: { map: { x: null, y: 1 } } });
  await api.create(configMap(ns, 'owner'));
  const { report } = expectExit(
    await runPlan(ns, [
      { patch: { resources: [resource], names: ['a'], set: { '/spec/map': { z: 1 } } } },
      { delete: { resources: ['configmaps'], names: ['owner'], cascade: 'orphan' } },
    ]),
    0,
  );

  const { warnings = [] } = expectExit(await undo(ns, report.run), 0).report.steps[0];

  expect(warnings.toSorted()).toEqual([
    expect.stringMatching(/owner: any dependents that it orphaned/),
    expect.stringContaining('/spec/map/x was null'),
  ]);
});
