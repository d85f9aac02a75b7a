// What Argo CD's SyncFail Job takes for a failed migration. The tests make the Jobs in Argo CD's place.
import { expect } from 'vitest';
import { counts, idle } from '../support/app.ts';
import { api, chartsweep, eventually, expectExit, hasCondition, namespace, test } from '../support/index.ts';
import { migration } from '../support/watcher.ts';

const TRACKING = 'argocd.argoproj.io/tracking-id';

async function createJob(ns: string, name: string, application: string, labels = {}) {
  const annotations = { 'argocd.argoproj.io/hook': 'PreSync', [TRACKING]: `${application}:batch/Job:${ns}/${name}` };
  const { spec, ...job } = migration();
  const template = { spec: { ...spec.template.spec, schedulerName: 'nobody' } };
  const fails = name === 'migration' ? { suspend: false, activeDeadlineSeconds: 1, template } : {};
  return api.create({ ...job, metadata: { namespace: ns, name, annotations, labels }, spec: { ...spec, ...fails } });
}

test.for([
  ["the Application's own", 0, 'shop-prod', {}, false],
  ['one that has been deleted', 0, 'shop-prod', {}, true],
  ["another Application's", 2, 'billing', {}, false],
  ["chartsweep's", 2, 'shop-prod', { 'app.kubernetes.io/name': 'chartsweep' }, false],
] as const)(
  'a failed hook that is %s leaves the own count at %i',
  async ([, count, application, labels, isDeleted]) => {
    const ns = await namespace();
    for (const [name, owner] of Object.entries({ api: 'shop-prod', ollama: 'ollama' }))
      await api.create(
        idle(name, { ns, replicas: 2, annotations: { [TRACKING]: `${owner}:apps/Deployment:${ns}/${name}` } }),
      );
    const plan = [{ scaleDown: { names: ['api', 'ollama'] } }, { restore: { wait: false } }];
    const run = (...args: string[]) => chartsweep(['run', '-n', ns, '--release=shop', ...args], { plan });
    await createJob(ns, 'sync-fail', 'shop-prod');
    expectExit(await run('--event=pre-upgrade'), 0);
    const job = await createJob(ns, 'migration', application, labels);
    await eventually(async () => hasCondition(await api.get(job), 'Failed'));
    if (isDeleted) {
      await eventually(async () =>
        JSON.stringify(await api.list('v1', 'Event', { namespace: ns })).includes('DeadlineExceeded'),
      );
      await api.remove(job);
    }

    expectExit(await run('--event=failure', '--job=sync-fail'), 0);

    expect(await counts(ns)).toEqual({ api: count, ollama: 2 });
  },
);
