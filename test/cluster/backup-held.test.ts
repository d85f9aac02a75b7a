// A hold ends with its object, so the backup has what the object was held from.
import { expect } from 'vitest';
import { counts, idle } from '../support/app.ts';
import { api, chartsweep, expectExit, faultProxy, namespace, runPlan, test } from '../support/index.ts';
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
