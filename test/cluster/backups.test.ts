import { randomBytes } from 'node:crypto';
import { setTimeout as delay } from 'node:timers/promises';
import pMap from 'p-map';
import { expect } from 'vitest';
import {
  api,
  deployment,
  eventually,
  expectExit,
  faultProxy,
  type KubeObject,
  objectWrites,
  outcomes,
  runPlan,
  runThoroughly,
  test,
} from '../support/index.ts';
import {
  configMap,
  contentOf,
  historyOf,
  leastPrivileged,
  refusingToDelete,
  stateOf,
  textOf,
  undo,
} from '../support/state.ts';

const deleting = (...names: string[]) => [{ delete: { resources: ['configmaps'], names } }];
const noise = (bytes: number) => randomBytes(bytes).toString('hex');
const slotsOf = async (ns: string) => (await stateOf(ns)).filter((it) => it.metadata.name.includes('backup'));

/** Its digests and settings are its own, so that compression gains no more than it would on real ones. */
function ordinaryDeployment(ns: string, index: number) {
  const name = `service-${index}-${noise(3)}`;
  return deployment(ns, name, {
    paused: true,
    replicas: index % 5,
    labels: { 'app.kubernetes.io/name': name, 'app.kubernetes.io/version': `1.${index}.0`, batch: 'old' },
    annotations: { 'checksum/config': noise(32), 'checksum/secret': noise(32) },
    container: {
      image: `registry.example/${name}@sha256:${noise(32)}`,
      env: Array.from({ length: 8 + (index % 12) }, (_, at) => ({ name: `SETTING_${at}`, value: noise(12) })),
      ports: [{ name: 'http', containerPort: 8000 + index }],
      resources: { requests: { cpu: `${100 + index}m`, memory: '128Mi' }, limits: { memory: '256Mi' } },
      readinessProbe: { httpGet: { path: `/${name}/ready`, port: 'http' } },
    },
  });
}

test('a backup of 500 ordinary Deployments fits in one Secret, and holds them all', async ({ ns }) => {
  const manifests = Array.from({ length: 500 }, (_, index) => ordinaryDeployment(ns, index));
  await pMap(manifests, (manifest) => api.create(manifest), { concurrency: 8 });

  const plan = [{ delete: { resources: ['deployments.apps'], selector: 'batch=old' } }];
  const { report } = expectExit(await runPlan(ns, plan), 0);

  expect(await api.list('apps/v1', 'Deployment', { namespace: ns })).toEqual([]);
  expect(await slotsOf(ns)).toHaveLength(1);
  const restorable = outcomes(expectExit(await undo(ns, report.run, ['--dry-run']), 0).report);
  expect(restorable).toEqual(Object.fromEntries(manifests.map((it) => [it.metadata.name, 'restored/re-created'])));
});

test('a backup that is larger than one Secret takes several, and all of it comes back', async ({ ns }) => {
  const names = ['a', 'b', 'c'];
  const originals = await pMap(names, (name) => api.create(configMap(ns, name, {}, { key: noise(450_000) })));
  const { report } = expectExit(await runPlan(ns, deleting(...names)), 0);
  expect((await slotsOf(ns)).length).toBeGreaterThan(1);

  expectExit(await undo(ns, report.run), 0);

  for (const original of originals) expect(contentOf(await api.get(original))).toEqual(contentOf(original));
});

test('runs that change nothing leave the history bounded, and every backup in it', async ({ ns }) => {
  await api.create(configMap(ns, 'old'));
  const { run } = expectExit(await runPlan(ns, deleting('old')), 0).report;

  // Some find nothing to do. The others save a backup, and then fail to delete.
  await api.create(configMap(ns, 'guarded'));
  const proxy = await refusingToDelete('guarded');
  const idle = Array.from({ length: 21 }, (_, index) => deleting(index % 3 ? 'absent' : 'guarded'));
  await pMap(idle, (plan) => runPlan(ns, plan, proxy), { concurrency: 3 });

  expect((await historyOf(ns)).runs.map(({ backup }) => backup)).toEqual(['stored', ...Array(20).fill('none')]);
  expect(textOf(await slotsOf(ns))).not.toContain('guarded');
  expect(outcomes((await undo(ns, run)).report)).toEqual({ old: 'restored/re-created' });
});

test('a run that failed to delete erases its backup, also on a slow server', async ({ ns }) => {
  await api.create(configMap(ns, 'guarded'));
  let pause = 0;
  const proxy = await faultProxy({
    async hook({ method, path }) {
      const isRefused = method === 'DELETE' && path.endsWith('/guarded');
      const ms = pause;
      pause = isRefused ? 3500 : 0;
      return isRefused ? { status: 400 } : delay(ms);
    },
  });

  expect(expectExit(await runPlan(ns, deleting('guarded'), proxy), 1).report.warnings).toBeUndefined();
  expect(textOf(await slotsOf(ns))).not.toContain('guarded');
});

test("a copy that is saved ahead has none of an earlier step's change that was never made", async ({ ns }) => {
  const names = ['a', 'b', 'c', 'd', 'e', 'f'];
  const [last] = await pMap(['last', ...names], (name) => api.create(configMap(ns, name)));
  const set = { '/data/key': 'patched' };
  const plan = [
    ...names.flatMap((name) => deleting(name)),
    { patch: { resources: ['configmaps'], names: ['last'], set }, continueOnError: true },
    ...deleting('last'),
  ];
  const proxy = await faultProxy({
    hook: ({ method, path, isWrite }) =>
      isWrite && method === 'PATCH' && path.endsWith('/last') ? { status: 400 } : 'pass',
  });
  const { report } = await runPlan(ns, plan, proxy);
  expect(report.steps.slice(-2).map(({ status }) => status)).toEqual(['failed', 'succeeded']);

  expectExit(await undo(ns, report.run), 0);

  expect(contentOf(await api.get(last))).toEqual(contentOf(last));
});

test('runs at the same time keep their own backups', async ({ ns }) => {
  const names = ['a', 'b', 'c', 'd'];
  await pMap(names, (name) => api.create(configMap(ns, name)));
  const runs = await pMap(names, async (name) => expectExit(await runPlan(ns, deleting(name)), 0).report.run);
  const undone = await pMap(runs, async (run) => outcomes((await undo(ns, run)).report));
  expect(undone).toEqual(names.map((name) => ({ [name]: 'restored/re-created' })));
});

test('nothing is deleted when its backup cannot be stored, unless the step allows it', async ({ ns }) => {
  const old = await api.create(configMap(ns, 'old'));
  const proxy = await faultProxy({
    hook: ({ path, isWrite }) => (isWrite && path.includes('/chartsweep-backup') ? { status: 403 } : 'pass'),
  });

  const refused = expectExit(await runPlan(ns, deleting('old'), proxy), 3);
  expect(refused.report.steps[0]).toMatchObject({ status: 'refused', reason: 'no-backup' });
  expect(objectWrites(proxy.writes())).toEqual([]);

  const allowed = expectExit(await runPlan(ns, [{ ...deleting('old')[0], allow: ['no-backup'] }], proxy), 0);
  expect(await api.get(old)).toBeUndefined();
  expect(allowed.report.steps[0].warnings).toEqual([expect.stringContaining('The backup could not be stored')]);
  expect((await historyOf(ns)).runs.map(({ backup }) => backup)).toEqual(['none', 'none']);
  expect((await historyOf(ns)).runs.map(({ status }) => status)).toEqual(['refused', 'succeeded']);
});

test('an object that is too large to save is refused', async ({ ns }) => {
  const binaryData = { key: randomBytes(1_040_000).toString('base64') };
  await api.create({ ...configMap(ns, 'huge', {}, {}), binaryData });
  const { report, writes } = await runThoroughly(ns, deleting('huge'));
  expect(report.steps[0]).toMatchObject({ status: 'refused', reason: 'no-backup' });
  expect(writes).toEqual([]);
});

test("a Secret's data reaches no backup, log or report", async ({ ns }) => {
  const password = noise(12);
  const data = { password: Buffer.from(password).toString('base64') };
  const copy = 'kubectl.kubernetes.io/last-applied-configuration';
  const metadata = { namespace: ns, name: 'login', annotations: { [copy]: JSON.stringify({ data }) } };
  const secret: KubeObject = await api.create({ apiVersion: 'v1', kind: 'Secret', metadata, data });
  const selection = { resources: ['secrets'], names: ['login'] };
  const printed: string[] = [];
  async function run(step: object, code: number) {
    const { stdout, stderr, report } = expectExit(await runPlan(ns, [step], { args: ['--log-level', 'trace'] }), code);
    printed.push(stdout, stderr);
    return outcomes(report).login;
  }

  expect(await run({ setMetadata: { ...selection, labels: { old: 'yes' } } }, 0)).toBe('patched/selected');
  expect(await run({ setMetadata: { ...selection, annotations: { [copy]: null } } }, 3)).toBe('refused/no-backup');
  expect(await run({ wait: { ...selection, for: 'ready', timeout: '0s' } }, 0)).toBe('unchanged/ready');
  expect(await run({ wait: { ...selection, for: 'condition=Ready', timeout: '0s' } }, 1)).toBe('failed/not-ready');
  expect(await run({ delete: selection }, 3)).toBe('refused/no-backup');
  expect(await run({ delete: selection, allow: ['no-backup'] }, 0)).toBe('deleted/selected');

  expect(await api.get(secret)).toBeUndefined();
  const stored = textOf(await stateOf(ns));
  expect(stored).toContain(secret.metadata.uid);
  for (const form of [password, data.password]) expect(stored + printed.join()).not.toContain(form);
});

test('what goes with an object, and no controller would make again, is saved with it or named', async ({ ns }) => {
  const ownedBy = ({ apiVersion, kind, metadata: { name, uid } }: KubeObject, controller = false) => ({
    ownerReferences: [{ apiVersion, kind, name, uid, controller }],
  });
  const metadata = { namespace: ns, name: 'database' };
  const service = await api.create({ apiVersion: 'v1', kind: 'Service', metadata, spec: { ports: [{ port: 80 }] } });
  const subsets = [{ addresses: [{ ip: '192.0.2.1' }], ports: [{ port: 80 }] }];
  const child = await api.create(configMap(ns, 'child', ownedBy(service)));
  const dependents = [
    child,
    await api.create(configMap(ns, 'grandchild', ownedBy(child))),
    await api.create({ apiVersion: 'v1', kind: 'Endpoints', metadata, subsets }),
    await api.create({
      apiVersion: 'discovery.k8s.io/v1',
      kind: 'EndpointSlice',
      metadata: { ...metadata, ...ownedBy(service) },
      addressType: 'IPv4',
      endpoints: [{ addresses: ['192.0.2.2'] }],
    }),
  ];
  const managed = await api.create(configMap(ns, 'managed', ownedBy(service, true)));
  await api.create({ apiVersion: 'v1', kind: 'Secret', metadata: { ...metadata, ...ownedBy(service) } });
  const plan = [{ delete: { resources: ['services'], names: ['database'] } }];

  expect(outcomes(expectExit(await runPlan(ns, plan), 3).report)).toEqual({ database: 'refused/no-backup' });
  const dry = expectExit(await runPlan(ns, [{ ...plan[0], allow: ['no-backup'] }], { args: ['--dry-run'] }), 0);
  expect(dry.report.steps[0].warnings).toEqual([expect.stringContaining(`Secret ${ns}/database along unsaved`)]);
  const { report } = expectExit(await runPlan(ns, plan, { kubeconfig: await leastPrivileged(ns, plan) }), 0);
  for (const object of [...dependents, managed]) await eventually(async () => !(await api.get(object)));
  expectExit(await undo(ns, report.run), 0);

  for (const object of dependents) expect(contentOf(await api.get(object))).toEqual(contentOf(object));
  expect(await api.get(managed)).toBeUndefined();
});
