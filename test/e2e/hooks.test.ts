// The examples under hooks/, used as their comments say.
import { cpSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'vitest';
import {
  api,
  chartsweep,
  createService,
  deployment,
  expectExit,
  images,
  kubectl,
  kustomize,
  namespace,
  onCleanup,
  podTest,
  projectRoot,
  replicasOf,
  tempDir,
  test,
  unique,
  webhookConfiguration,
} from '../support/index.ts';
import { jobEnd, jobNames } from '../support/jobs.ts';
import { askedTo, databaseType } from '../support/operator.ts';
import { cronJob, specOf } from '../support/pausable.ts';
import { containerOf, jobsOf, parseManifests } from '../support/rendering.ts';

async function copyOf(example: string, ns: string, replacements: Record<string, string> = {}) {
  const root = tempDir();
  cpSync(join(projectRoot, 'hooks'), root, { recursive: true });
  const dir = join(root, example);
  const edit = (file: string, from: string, to: string) =>
    writeFileSync(join(dir, file), readFileSync(join(dir, file), 'utf8').replaceAll(from, to));
  edit('kustomization.yaml', 'SET-YOUR-IMAGE', images.chartsweep);
  for (const [from, to] of Object.entries(replacements)) edit('plan.yaml', from, to);
  const { stdout } = expectExit(await chartsweep(['rbac', 'plan.yaml', '-n', ns], { cwd: dir }), 0);
  writeFileSync(join(dir, 'rbac.yaml'), stdout);

  /** Applies it, and waits for its Job if it has one. */
  async function apply() {
    const job = /^job\.batch\/(.*)$/m.exec((await kubectl(['apply', '-k', dir, '-o', 'name'])).stdout)?.[1];
    if (job) expect(await jobEnd(ns, job)).toMatchObject({ complete: true, pods: 1 });
  }
  return { dir, edit, apply };
}

podTest('applying again runs nothing, and a changed plan runs as a new Job', async ({ ns }) => {
  const labels = { 'app.kubernetes.io/part-of': 'myapp' };
  const create = (name: string) => api.create(deployment(ns, name, { paused: true, labels }));
  const names = async () => (await api.list('apps/v1', 'Deployment', { namespace: ns })).map((it) => it.metadata.name);
  await Promise.all(['myapp-api', 'myapp-worker', 'myapp-old'].map(create));
  await api.create(deployment(ns, 'bystander', { paused: true }));
  const { apply, edit } = await copyOf('prune', ns);

  await apply();
  expect(await names()).toEqual(['bystander', 'myapp-api', 'myapp-worker']);
  await create('myapp-old');
  await apply();
  expect(await names()).toContain('myapp-old');
  expect(await jobNames(ns)).toHaveLength(1);

  edit('plan.yaml', ', myapp-worker', '');
  await apply();
  expect(await names()).toEqual(['bystander', 'myapp-api']);
  expect(await jobNames(ns)).toHaveLength(2);
});

test.for(['prune', 'manual'])(
  '%s names no release or copy, so unnamed plans keep their own markers',
  async (it, { ns }) => {
    const { dir } = await copyOf(it, ns);
    const [job] = jobsOf(parseManifests((await kubectl(['kustomize', dir])).stdout));
    expect(containerOf(job).args).toEqual(['run', '--timeout=4m', '--output=text', '--log-level=info']);
  },
);

test('another image gives another Job, in kubectl and in kustomize alike', async ({ ns }) => {
  const { dir, edit } = await copyOf('prune', ns);
  const [before] = jobsOf(parseManifests((await kubectl(['kustomize', dir])).stdout));
  expect(jobsOf(parseManifests((await kustomize(['build', dir])).stdout))).toEqual([before]);
  edit('kustomization.yaml', images.chartsweep, 'registry.test/chartsweep:2');
  const [after] = jobsOf(parseManifests((await kustomize(['build', dir])).stdout));
  expect(containerOf(after).image).toBe('registry.test/chartsweep:2');
  expect(after?.metadata.name).not.toBe(before?.metadata.name);
});

podTest('stop-shared and resume-shared stop an app and its shared chart, and bring both back', async ({ ns }) => {
  const shared = await namespace();
  const of = (release: string) => ({ labels: { 'app.kubernetes.io/instance': release } });
  const workloads = [
    await api.create(deployment(ns, 'web', of('myapp'))),
    await api.create(deployment(shared, 'ollama', of('ollama'))),
    await api.create(deployment(shared, 'clone', { ...of('clone'), paused: true })),
  ];
  const elsewhere = { 'ollama-shared': shared };
  await (await copyOf('stop-shared', ns, elsewhere)).apply();
  expect(await Promise.all(workloads.map(replicasOf))).toEqual([0, 0, 1]);
  await (await copyOf('resume-shared', ns, elsewhere)).apply();
  expect(await Promise.all(workloads.map(replicasOf))).toEqual([1, 1, 1]);
});

podTest(
  'stop-app stops an app, its database and its shared chart in order, and start-app reverses it',
  async ({ ns }) => {
    const [shared, { resource, database }] = await Promise.all([namespace(), databaseType()]);
    const uses = unique('ollama');
    const of = (release: string) => ({ 'app.kubernetes.io/instance': release });
    const [web, ollama, nightly, pg] = await Promise.all([
      api.create(deployment(ns, 'web', { labels: { ...of('myapp'), 'example.com/uses': uses } })),
      api.create(deployment(shared, 'ollama', { labels: of('ollama') })),
      api.create({ ...cronJob(ns, 'nightly'), metadata: { namespace: ns, name: 'nightly', labels: of('myapp') } }),
      api.create(database(ns, 'pg', { size: 1 })),
    ]);
    const state = async () => [await replicasOf(web), (await specOf(nightly)).suspend, await replicasOf(ollama)];
    const own = { 'ollama-shared': shared, 'clusters.db.example.com': resource, 'uses=ollama': `uses=${uses}` };

    /** Plays the operator, and gives the state of the rest while the database is changing. */
    async function halfway(example: string, what: 'stop' | 'start') {
      const { apply, dir } = await copyOf(example, ns, own);
      onCleanup(() => kubectl(['delete', '-k', dir, '--ignore-not-found', '--wait=false']));
      const operate = async () => {
        const finish = await askedTo(what, pg);
        return state().finally(finish);
      };
      return (await Promise.all([operate(), apply()]))[0];
    }
    expect(await halfway('stop-app', 'stop')).toEqual([0, true, 1]);
    expect(await state()).toEqual([0, true, 0]);
    expect(await halfway('start-app', 'start')).toEqual([0, true, 1]);
    expect([await state(), await specOf(pg)]).toEqual([[1, false, 1], pg.spec]);
  },
);

podTest('webhook-rename removes the old configuration', async ({ ns }) => {
  await createService(ns, 'hook');
  const service = { namespace: ns, name: 'hook' };
  const create = () => api.create(webhookConfiguration('mutating', unique('hook'), { service }));
  const [old, replacement] = await Promise.all([create(), create()]);
  const { apply, dir } = await copyOf('webhook-rename', ns, {
    'mutating-config': old.metadata.name,
    'myapp-mutations': replacement.metadata.name,
    'validating-config': unique('absent'),
  });
  onCleanup(() => kubectl(['delete', '-k', dir, '--ignore-not-found', '--wait=false']));
  await apply();
  expect([await api.get(old), await api.get(replacement)]).toEqual([undefined, replacement]);
});

podTest('manual runs only through `kubectl create job --from`', async ({ ns }) => {
  const old = await api.create(deployment(ns, 'old', { paused: true }));
  const step = { 'unstick: {release: myapp}': 'delete: {resources: [deployments.apps], names: [old]}' };
  await (await copyOf('manual', ns, step)).apply();
  expect(await jobNames(ns)).toEqual([]);
  await kubectl(['create', 'job', 'now', '--from=cronjob/chartsweep-manual', '-n', ns]);
  expect(await jobEnd(ns, 'now')).toMatchObject({ complete: true });
  expect(await api.get(old)).toBeUndefined();
});
