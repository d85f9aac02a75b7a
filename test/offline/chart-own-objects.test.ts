// The labels of what the chart runs, and what a Job may do to its own objects.
import { expect, test } from 'vitest';
import { containerOf, grantsOf, jobsOf, render } from '../support/rendering.ts';

const steps = [
  { scaleDown: { namespace: 'far', names: ['ollama'] }, events: ['pre-install'] },
  { restore: {}, events: ['rollout', 'failure'] },
  { delete: { resources: ['namespaces'], names: ['old'] }, events: ['post-delete'] },
];

test("no pod and no ReplicaSet has a label that the release's own objects have", async () => {
  const objects = await render({ steps, commonLabels: { team: 'a' }, podLabels: { mine: 'yes' } });
  const own = ['app.kubernetes.io/name', 'chartsweep/job', 'chartsweep/release'];
  const keysOf = (metadata?: { labels?: object }) => Object.keys(metadata?.labels ?? {}).sort();
  const watcher = objects.find(({ kind }) => kind === 'ReplicaSet');
  expect(keysOf(watcher?.metadata)).toEqual(own);
  for (const workload of [watcher, ...jobsOf(objects)])
    expect(keysOf(workload?.spec?.template.metadata)).toEqual([...own, 'mine', 'sidecar.istio.io/inject']);
  for (const { metadata } of objects.filter((it) => it !== watcher))
    expect(metadata.labels).toMatchObject({ team: 'a', 'app.kubernetes.io/instance': 'app' });
});

test.concurrent.for([{}, { frozenRevision: true }, { serviceAccount: { name: 'ops' } }])(
  'with %j each Job is told its own objects, which are hooks, and may remove those and no others',
  async (values) => {
    const objects = await render({ steps, networkPolicy: { enabled: true }, ...values });
    for (const job of jobsOf(objects)) {
      const isOwn = (it: typeof job) =>
        it.metadata.labels?.['chartsweep/job'] === job.metadata.labels?.['chartsweep/job'];
      const support = objects.filter((it) => it !== job && isOwn(it));
      const told = JSON.parse(containerOf(job).env?.at(-1)?.value ?? '');
      const parts = told.parts.map((it: Record<string, string>) => `${it.namespace} ${it.name}`);
      expect(told.job).toBe(job.metadata.name);
      expect(parts.sort()).toEqual(support.map(({ metadata }) => `${metadata.namespace} ${metadata.name}`).sort());
      expect(support.filter(({ metadata }) => !metadata.annotations?.['helm.sh/hook'])).toEqual([]);

      const granted = grantsOf(support).filter(({ name }) => /^app-chartsweep-(?!watcher)/.test(`${name}`));
      expect(granted.map(({ verb, namespace, name }) => `${verb} ${namespace} ${name}`).sort()).toEqual(
        [
          `get shop ${job.metadata.name}`,
          ...parts.flatMap((part: string) => ['get', 'patch', 'delete'].map((verb) => `${verb} ${part}`)),
        ].sort(),
      );
    }
  },
);

test.concurrent.for([{ mode: 'job' }, { mode: 'manual' }, { rbac: { create: false } }])(
  'with %j a Job leaves its account and roles alone',
  async (values) => {
    const objects = await render({ steps: [{ unstick: { all: true } }], ...values });
    expect(JSON.stringify(objects)).not.toMatch(/OWN_OBJECTS|rolebindings|rollout-run/);
  },
);
