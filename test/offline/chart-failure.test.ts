// What the chart renders for steps on `failure`.
import { expect, test } from 'vitest';
import { rulesOf, runSpecOf } from '../../src/engine/task.ts';
import { earlierNames, watchingRules } from '../../src/failure-watcher/permissions.ts';
import { parsePlan, runsOn } from '../../src/plan/plan.ts';
import { rbacObjects } from '../../src/rbac/objects.ts';
import { copyOfChart, pretend } from '../support/charts.ts';
import { containerOf, grantsOf, jobsOf, type Rendered, render, template } from '../support/rendering.ts';

const SCALE_DOWN = { scaleDown: { namespace: 'far', release: 'ollama' } };
const ALWAYS = [SCALE_DOWN, { restore: { always: true } }];
const PLAIN = [SCALE_DOWN, { restore: {} }];
const CLEAN_UP = { events: ['failure'], delete: { resources: ['configmaps'], names: ['notice'] } };

const planOf = (steps: object[]) => parsePlan(Buffer.from(JSON.stringify({ steps })), 'plan');
const upgrade = (values: object, revision = 7) =>
  render({ steps: ALWAYS, ...values }, { chart: pretend(copyOfChart(), { revision }), args: ['--is-upgrade'] });
const watchersIn = (objects: Rendered[]) => objects.filter(({ metadata }) => metadata.name.includes('-watcher-'));
const named = (objects: Rendered[], event: string) =>
  jobsOf(objects).find(({ metadata }) => metadata.name.endsWith(event));
const hooksOf = (object?: Rendered) =>
  ['helm.sh/hook', 'argocd.argoproj.io/hook'].map((key) => object?.metadata.annotations?.[key]);

test.concurrent.for([
  [{ restore: { always: true } }, ['failure', 'post-delete', 'post-rollback', 'post-upgrade']],
  [{ restore: { always: true }, events: ['rollout', 'failure'] }, ['failure', 'post-delete', 'rollout']],
  [{ restore: {} }, ['failure', 'post-delete', 'post-rollback', 'post-upgrade']],
  [{ restore: {}, events: ['post-upgrade'] }, ['post-upgrade']],
] as const)('%j has the same events in the program and the chart', async ([step, events]) => {
  expect(planOf([step]).steps[0]?.events?.toSorted()).toEqual(events);
  const cronJobs = jobsOf(await render({ steps: [step], mode: 'manual' }));
  expect(cronJobs.map(({ metadata }) => metadata.name).sort()).toEqual(events.map((it) => `app-chartsweep-${it}`));
});

test('a run with no event leaves out a step on failure, and so does the mode job', async () => {
  expect(planOf([CLEAN_UP, ...ALWAYS]).steps.map((step) => runsOn(step, undefined))).toEqual([false, true, true]);
  expect(await render({ steps: [CLEAN_UP], mode: 'job' })).toEqual([]);
});

test('with no step on failure, nothing of the watcher is rendered', async () => {
  const values = { steps: [SCALE_DOWN, { restore: {}, events: ['post-upgrade'] }], storageNamespace: 'flux' };
  expect(JSON.stringify([await render(values), await upgrade(values)])).not.toMatch(
    /watcher|failure|SyncFail|abandon|ReplicaSet/,
  );
});

test("the watcher has the Jobs' pod, comes before the pre hook and outlives it", async () => {
  const objects = await upgrade({
    steps: PLAIN,
    abandonAfter: '2h',
    nodeSelector: { pool: 'ops' },
    networkPolicy: { enabled: true },
  });
  const preHook = named(objects, 'pre-upgrade');
  const parts = watchersIn(objects);
  expect(parts.find(({ kind }) => kind === 'ReplicaSet')?.spec?.template.spec).toEqual({
    ...preHook?.spec?.template.spec,
    restartPolicy: 'Always',
    serviceAccountName: 'app-chartsweep-watcher-7',
    containers: [
      {
        ...containerOf(preHook),
        env: containerOf(preHook).env?.slice(0, -1),
        args: expect.arrayContaining(['watch', '--abandon-after=2h']),
      },
    ],
  });
  expect(containerOf(preHook).args).toContain('--watcher=app-chartsweep-watcher-7');
  const note = parts.find(({ kind }) => kind === 'ConfigMap')?.data as { parts: string };
  expect(JSON.parse(note.parts)).toHaveLength(parts.length);
  for (const part of parts) {
    expect(hooksOf(part)).toEqual(['pre-upgrade', 'Skip']);
    expect(part.metadata.annotations?.['helm.sh/hook-delete-policy']).toBe('before-hook-creation');
    expect(Number(part.metadata.annotations?.['helm.sh/hook-weight'])).toBeLessThan(-11);
  }
});

test("only an install has Argo CD's SyncFail Job, as a hook that Helm then never runs", async () => {
  expect(hooksOf(named(await render({ steps: ALWAYS }), 'failure'))).toEqual(['post-upgrade', 'SyncFail']);
  expect(named(await upgrade({}), 'failure')).toBeUndefined();
  const frozen = await render({ steps: ALWAYS, frozenRevision: true });
  expect([named(frozen, 'failure'), watchersIn(frozen)]).toEqual([undefined, []]);
  // The second has not declared its frozen revision.
  for (const objects of [frozen, await render({ steps: PLAIN })])
    expect(containerOf(named(objects, 'pre-upgrade')).args).toContain('--unwatched=frozen-revision');
});

test('an install has a watcher, and a pre hook that waits for it, only if it could need one', async () => {
  expect(watchersIn(await render({ steps: ALWAYS }))).toEqual([]);
  const objects = await render({ steps: [CLEAN_UP] });
  expect(hooksOf(watchersIn(objects)[0])).toEqual(['pre-install', 'Skip']);
  expect(hooksOf(named(objects, 'pre-install'))).toEqual(['pre-install', 'Skip']);
  expect(containerOf(named(objects, 'pre-install')).args).toContain('--watcher=app-chartsweep-watcher-1');
});

test('a dry run has no watcher, and waits for none', async () => {
  expect(JSON.stringify(await upgrade({ dryRun: true }))).not.toContain('watcher');
});

test.concurrent.for([
  [{ abandonAfter: '720h' }, 'abandonAfter is 720h, and the limit is 168h'],
  [{ timeout: '168h1s', mode: 'job' }, 'timeout is 168h1s, and the limit is 168h'],
  [{ abandonAfter: '4m' }, 'abandonAfter (4m) must be longer than timeout (4m)'],
  [{ abandonAfter: null, timeout: '1h' }, 'abandonAfter (30m) must be longer than timeout (1h)'],
] as const)('%j fails when it is rendered', async ([values, message]) => {
  await expect(upgrade(values)).rejects.toThrow(message);
});

test("with the user's own roles, a plain restore warns, and adds no Job that those would not serve", async () => {
  const values = { steps: PLAIN, rbac: { create: false } };
  for (const objects of [await render(values), await upgrade(values)]) {
    expect(JSON.stringify(objects)).not.toMatch(/-watcher|SyncFail|post-delete/);
    expect(containerOf(named(objects, 'pre-upgrade')).args).toContain('--unwatched=rbac');
  }
});

test('a plain restore with a long timeout gets a watcher that waits longer', async () => {
  const watcher = (await upgrade({ steps: PLAIN, timeout: '1h' })).find(({ kind }) => kind === 'ReplicaSet');
  expect(containerOf(watcher).args).toContain('--abandon-after=7200s');
});

test('roles that are left to the user need an account whose name stays', async () => {
  const values = { steps: [CLEAN_UP], rbac: { create: false } };
  expect((await template(values)).stderr).toContain('need rbac.create or serviceAccount.name');
  const parts = watchersIn(await upgrade({ ...values, serviceAccount: { name: 'ops' } }));
  expect(parts.map(({ kind }) => kind).sort()).toEqual(['ConfigMap', 'ReplicaSet']);
});

test.concurrent.for([2, 40])(
  'the watcher of revision %i may do what it needs, and touch only watchers besides',
  async (revision) => {
    const name = `app-chartsweep-watcher-${revision}`;
    const watcher = { name, namespace: 'shop', release: 'app', revision, storageNamespace: 'flux' };
    const steps = [...ALWAYS, CLEAN_UP];
    const grants = grantsOf(watchersIn(await upgrade({ steps, storageNamespace: 'flux' }, revision)));
    const rules = [...rulesOf(runSpecOf(planOf(steps), { ...watcher, event: 'failure' })), ...watchingRules(watcher)];
    const sorted = (some: object[]) => some.map((grant) => JSON.stringify(grant)).sort();
    const removal = grants.filter((grant) => grant.name?.includes('-watcher-'));

    expect(sorted(grants.filter((grant) => !removal.includes(grant)))).toEqual(
      sorted(grantsOf(rbacObjects(rules, watcher) as Rendered[])),
    );
    const onReplicaSets = removal.filter(({ resource }) => resource === 'replicasets');
    expect(onReplicaSets.map((grant) => `${grant.verb} ${grant.name}`).sort()).toEqual(
      [name, ...earlierNames(watcher)].flatMap((it) => [`get ${it}`, `delete ${it}`]).sort(),
    );
  },
);
