// A hold ends with its object, so the backup has what the object was held from.
import { expect } from 'vitest';
import { counts, idle } from '../support/app.ts';
import {
  api,
  chartsweep,
  expectExit,
  faultProxy,
  installKeda,
  namespace,
  runPlan,
  test,
  unique,
} from '../support/index.ts';
import { cronJob, specOf } from '../support/pausable.ts';
import { leastPrivileged, undo } from '../support/state.ts';

const resources = ['deployments.apps', 'cronjobs.batch'];
const labels = { app: 'old' };

async function held(ns) {
  const job = cronJob(ns, 'nightly');
  await api.create(idle('api', { ns, replicas: 3, labels }));
  await api.create({ ...job, metadata: { ...job.metadata, labels } });
  expectExit(await runPlan(ns, { name: 'stopper', steps: [{ scaleDown: { resources, all: true } }] }), 0);
  return job;
}

test.for([
  ['delete', (ns) => ({ delete: { resources, namespace: ns, selector: labels } })],
  [
    'prune',
    (ns) => ({ prune: { resources, namespace: ns, selector: labels, wanted: [] }, allow: ['empty', 'foreign'] }),
  ],
  [
    'delete across namespaces',
    (ns) => ({ delete: { resources, namespaceSelector: `kubernetes.io/metadata.name=${ns}`, selector: labels } }),
  ],
])(
  "another plan's %s, with its derived RBAC, saves a count and fields as they were before the hold",
  async ([, step], { ns }) => {
    const [job, home] = await Promise.all([held(ns), namespace()]);
    const plan = [step(ns)];

    const { report } = expectExit(await runPlan(home, plan, { kubeconfig: await leastPrivileged(home, plan) }), 0);
    expectExit(await chartsweep(['restore', '--all', '-n', ns]), 0);
    expectExit(await undo(home, report.run), 0);

    expect([await counts(ns), (await specOf(job)).suspend]).toEqual([{ api: 3 }, false]);
  },
);

test('nothing that may be held is deleted while the holds may not be read', async ({ ns }) => {
  const job = await held(ns);
  const proxy = await faultProxy({ hook: ({ path }) => (path.endsWith('-holds') ? { status: 403 } : 'pass') });

  for (const resource of resources)
    expectExit(await runPlan(ns, [{ delete: { resources: [resource], selector: labels } }], proxy), 3);

  expect([await counts(ns), (await specOf(job)).suspend]).toEqual([{ api: 0 }, true]);
});

test('a ScaledObject that a hold has paused comes back unpaused', async ({ ns }) => {
  const { apiVersion, kind, resource } = await installKeda();
  const spec = { scaleTargetRef: { name: 'api' } };
  const scaler = await api.create({ apiVersion, kind, metadata: { namespace: ns, name: 'api' }, spec });
  await held(ns);
  expect((await api.get(scaler)).metadata.annotations).toEqual({ 'autoscaling.keda.sh/paused-replicas': '0' });

  const { report } = expectExit(await runPlan(ns, [{ delete: { resources: [resource], names: ['api'] } }]), 0);
  expectExit(await chartsweep(['restore', '--all', '--no-wait', '-n', ns]), 0);
  expectExit(await undo(ns, report.run), 0);

  expect((await api.get(scaler)).metadata.annotations ?? {}).toEqual({});
});

test('a cluster-scoped object that another namespace holds is saved as it was, or is not deleted', async ({ ns }) => {
  const home = await namespace();
  const metadata = { name: unique('role'), labels: { state: 'on' } };
  const role = await api.create({ apiVersion: 'rbac.authorization.k8s.io/v1', kind: 'ClusterRole', metadata });
  const selection = { resources: ['clusterroles.rbac.authorization.k8s.io'], names: [metadata.name] };
  expectExit(await runPlan(ns, [{ hold: { ...selection, set: { '/metadata/labels/state': 'off' } } }]), 0);
  const plan = [{ delete: selection }];

  const refused = expectExit(await runPlan(home, plan, { kubeconfig: await leastPrivileged(home, plan) }), 3);
  expect(refused.report.steps[0]).toMatchObject({ reason: 'held', message: expect.stringContaining(`-n ${ns}`) });

  expectExit(await undo(home, expectExit(await runPlan(home, plan), 0).report.run), 0);
  const { labels, annotations = {} } = (await api.get(role)).metadata;
  expect([labels, annotations]).toEqual([{ state: 'on' }, {}]);
});
