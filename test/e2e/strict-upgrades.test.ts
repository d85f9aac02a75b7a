// On an upgrade, a step that would leave a writer running is refused. A healthy upgrade is not.
import { load } from 'js-yaml';
import { expect } from 'vitest';
import { app, counts, idle } from '../support/app.ts';
import {
  api,
  eventually,
  expectExit,
  faultProxy,
  helm,
  outcomes,
  parentChart,
  podSpec,
  podTest,
  runPlan,
  serviceAccountKubeconfig,
  statefulSet,
  test,
} from '../support/index.ts';
import { setWithPods } from '../support/paper-pods.ts';
import { cronJob, daemonSet, specOf } from '../support/pausable.ts';
import { previewOf } from '../support/preview.ts';

const hookArgs = (revision: number, event = 'pre-upgrade') => [
  '--release=shop',
  `--revision=${revision}`,
  `--event=${event}`,
];

/** Leaves the next revision as a pre-upgrade hook finds it: stored and pending, with nothing applied. */
async function beginUpgrade(ns: string, revision: number, templates: object[]) {
  const metadata = { name: 'Not_Valid', annotations: { 'helm.sh/hook': 'pre-upgrade' } };
  await app(4, ns).deploy([...templates, { apiVersion: 'v1', kind: 'ConfigMap', metadata }], { allowFailure: true });
  const record = { apiVersion: 'v1', kind: 'Secret', namespace: ns, name: `sh.helm.release.v1.shop.v${revision}` };
  await api.patch(record, { metadata: { labels: { status: 'pending-upgrade' } } });
}

/** What a dry run says of each step: `passes`, or why it is refused. */
async function verdicts(ns: string, steps: Record<string, object>, args: string[]) {
  const events = ['pre-install', 'pre-upgrade', 'pre-rollback'];
  const plan = Object.entries(steps).map(([name, step]) => ({ name, ...step, events, continueOnError: true }));
  const { report } = await runPlan(ns, plan, { args: ['--dry-run', ...args] });
  return Object.fromEntries(report.steps.map((it) => [it.name, it.status === 'succeeded' ? 'passes' : it.reason]));
}

const all = (steps: object, verdict: string) => Object.fromEntries(Object.keys(steps).map((name) => [name, verdict]));
const set = { '/spec/minReadySeconds': 1 };
const resources = ['deployments.apps'];

const MISTAKES = {
  selector: { scaleDown: { selector: 'role=wirter' } },
  'one-name': { scaleDown: { names: ['api', 'wroker'] } },
  release: { scaleDown: { release: 'shpo' } },
  namespace: { scaleDown: { namespace: 'no-such-namespace', names: ['added'] } },
  type: { scaleDown: { resources: ['deployments.apps', 'rolouts.example.test'], names: ['api'] } },
  hold: { hold: { resources, names: ['wroker'], set } },
  users: { scaleDown: { names: ['server'], unlessUsedBy: { selector: 'uses=sevrer' } } },
  pinned: { scaleDown: { names: ['pinned'] } },
  // The new revision gives it the label, so the selector misses the one that is running.
  relabelled: { scaleDown: { selector: 'role=relabelled' } },
};

test('an upgrade is refused for what a step fails to find, unless the release itself accounts for it', async ({
  ns,
}) => {
  const pinned = idle('pinned', { annotations: { 'chartsweep/keep': 'true' } });
  const chart = [idle('api', { labels: { role: 'writer' } }), pinned];
  await app(4, ns).deploy([...chart, idle('worker'), idle('removed')]);
  await api.remove(idle('removed', { ns }));
  const labelled = (name: string, role: string) => idle(name, { labels: { role } });
  await beginUpgrade(ns, 2, [...chart, labelled('worker', 'relabelled'), labelled('added', 'new')]);
  await api.create(idle('server', { ns }));
  await api.create(idle('own', { ns, labels: { role: 'writer', 'app.kubernetes.io/name': 'chartsweep' } }));
  const healthy = {
    'in-use': { scaleDown: { names: ['server'], unlessUsedBy: { names: ['pinned'] } } },
    'new-user': { scaleDown: { names: ['server'], unlessUsedBy: { names: ['added'] } } },
    added: { scaleDown: { names: ['api', 'added'] } },
    'added-by-label': { scaleDown: { selector: 'role=new', release: 'shop', strict: true } },
    'added-hold': { hold: { resources, names: ['added'], set } },
    removed: { scaleDown: { names: ['removed'] } },
    'with-our-own': { scaleDown: { selector: 'role=writer' } },
    waived: { scaleDown: { names: ['wroker', 'pinned'], strict: false } },
  };

  expect(await verdicts(ns, { ...MISTAKES, ...healthy }, hookArgs(2))).toEqual({
    ...all(MISTAKES, 'strict'),
    ...all(healthy, 'passes'),
  });
  for (const event of ['pre-install', 'pre-rollback'])
    expect(await verdicts(ns, MISTAKES, hookArgs(2, event))).toEqual(all(MISTAKES, 'passes'));

  const { report } = expectExit(await runPlan(ns, [MISTAKES['one-name']], { args: hookArgs(2) }), 3);
  expect(report.steps[0].message).toMatch(/wroker: does not exist.*"strict: false"/);
  expect((await counts(ns)).api).toBe(1);

  // The hold takes the object out of its own selection, which a retry must not take for a mistake.
  const unlabel = [
    { hold: { resources, selector: 'role=writer', names: ['api'], set: { '/metadata/labels/role': 'off' } } },
  ];
  for (const _ of ['first', 'retry']) expectExit(await runPlan(ns, unlabel, { args: hookArgs(2) }), 0);
});

test('a workload that the upgrade renames must be stopped under its old name', async ({ ns }) => {
  const labelled = (name: string) => idle(name, { labels: { role: name } });
  await app(4, ns).deploy([labelled('api'), idle('unused', { replicas: 0 })]);
  await beginUpgrade(ns, 2, [labelled('web')]);
  const steps = { name: { scaleDown: { names: ['web'] } }, label: { scaleDown: { selector: 'role=web' } } };

  expect(await verdicts(ns, steps, hookArgs(2))).toEqual(all(steps, 'strict'));
  // An account that may read only the named workload goes by the manifests.
  const blind = await faultProxy({
    hook: ({ path }) => (/deployments\/(api|unused)$/.test(path) ? { status: 403 } : 'pass'),
  });
  const { report } = expectExit(
    await runPlan(ns, [steps.name], { args: hookArgs(2), kubeconfig: blind.kubeconfig }),
    3,
  );
  expect(report.steps[0].objects.map(({ kind, name, reason }) => `${kind} ${name} ${reason}`).sort()).toEqual([
    'Deployment api dropped',
    'Deployment web not-deployed',
  ]);

  const advised = /"(scaleDown: .*?\})"/.exec(report.steps[0].message)?.[1];
  expectExit(await runPlan(ns, [steps.name, load(advised)], { args: hookArgs(2) }), 0);
  expect((await counts(ns)).api).toBe(0);
});

test('a workload that the release has switched off stays excused, and one that it has relabelled does not', async ({
  ns,
}) => {
  const labelled = (name: string, role = name) => idle(name, { labels: { role } });
  const chart = [labelled('web', 'front')];
  await app(3, ns).deploy([labelled('api'), labelled('web')]);
  await app(3, ns).deploy(chart);
  await beginUpgrade(ns, 3, chart);
  const off = { label: { scaleDown: { selector: 'role=api' } }, name: { scaleDown: { names: ['api'] } } };
  const wrong = { relabelled: { scaleDown: { selector: 'role=web' } }, misspelt: MISTAKES.selector };
  const expected = { ...all(off, 'passes'), ...all(wrong, 'strict') };
  expect(await verdicts(ns, { ...off, ...wrong }, hookArgs(3))).toEqual(expected);

  // Helm trims its records, so each run's report vouches for the next.
  const { report } = expectExit(await runPlan(ns, Object.values(off), { args: hookArgs(3) }), 0);
  expect(JSON.stringify(report)).not.toContain('named *');
  await api.remove({ apiVersion: 'v1', kind: 'Secret', namespace: ns, name: 'sh.helm.release.v1.shop.v1' });
  expect(await verdicts(ns, { ...off, ...wrong }, hookArgs(3))).toEqual(expected);
});

test('the retry of a failed install is not strict, whatever an earlier install has left in the history', async ({
  ns,
}) => {
  const metadata = { name: 'Not_Valid', annotations: { 'helm.sh/hook': 'post-install' } };
  const chart = [idle('pinned', { annotations: { 'chartsweep/keep': 'true' } })];
  await app(4, ns).deploy(chart);
  await app(4, ns).run(['uninstall', 'shop', '--keep-history']);
  await app(4, ns).deploy([...chart, { apiVersion: 'v1', kind: 'ConfigMap', metadata }], { allowFailure: true });
  await beginUpgrade(ns, 3, chart);

  expect(await verdicts(ns, MISTAKES, hookArgs(3))).toEqual(all(MISTAKES, 'passes'));
});

test("Argo CD's first sync is not strict, and a later one is", async ({ ns }) => {
  const tracking = (id: string) => ({ 'argocd.argoproj.io/tracking-id': id });
  const spec = { suspend: true, template: { spec: podSpec({ pod: { restartPolicy: 'Never' } }) } };
  const metadata = { namespace: ns, name: 'hook', annotations: tracking(`shop:batch/Job:${ns}/hook`) };
  await api.create({ apiVersion: 'batch/v1', kind: 'Job', metadata, spec }, { fieldManager: 'argocd-controller' });
  const deploy = (application: string, name: string) =>
    api.create(idle(name, { ns, annotations: tracking(`${application}:apps/Deployment:${ns}/${name}`) }));
  const { selector, 'one-name': names } = MISTAKES;
  const sync = () => verdicts(ns, { selector, names }, [...hookArgs(1), '--job=hook']);

  await deploy('neighbour', 'theirs');
  expect(await sync()).toEqual({ selector: 'passes', names: 'passes' });
  const ours = await deploy('shop', 'api');
  expect(await sync()).toEqual({ selector: 'strict', names: 'strict' });

  // A step that looks only at another chart's workloads goes by the hooks that have run.
  await api.remove(ours);
  const later = [{ restore: {}, events: ['post-upgrade'] }];
  expectExit(await runPlan(ns, later, { args: [...hookArgs(1, 'post-upgrade'), '--job=hook'] }), 0);
  expect(await sync()).toEqual({ selector: 'strict', names: 'strict' });
});

test('a hook that holds, or deletes by selector, is told its Job, so that it can know Argo CD', async () => {
  const steps = [MISTAKES.selector, { delete: { resources, selector: 'a=b' }, events: ['post-upgrade'] }];
  const { stdout } = await helm(4)(['template', 'shop', parentChart({ values: { chartsweep: { steps } } })]);
  for (const event of ['pre-upgrade', 'post-upgrade']) expect(stdout).toContain(`--job=shop-chartsweep-${event}`);
});

test('a preview agrees with the hook, also for an account that may not read Secrets', async ({ ns }) => {
  await app(4, ns).deploy([idle('api')]);
  await api.create({
    apiVersion: 'rbac.authorization.k8s.io/v1',
    kind: 'RoleBinding',
    metadata: { namespace: ns, name: 'reviewer' },
    roleRef: { apiGroup: 'rbac.authorization.k8s.io', kind: 'ClusterRole', name: 'view' },
    subjects: [{ kind: 'ServiceAccount', namespace: ns, name: 'reviewer' }],
  });
  const reviewer = await serviceAccountKubeconfig(ns, 'reviewer');
  const steps = ['added', 'wroker'].map((name) => ({ scaleDown: { names: ['api', name] }, continueOnError: true }));
  const values = { chartsweep: { steps, rbac: { keda: false } } };
  const chart = parentChart({ templates: [idle('api'), idle('added')], values });
  const { stdout } = await helm(4)(['template', 'shop', chart, '-n', ns, '--is-upgrade']);

  for (const kubeconfig of [undefined, reviewer]) {
    const { preview } = await previewOf(stdout, [], kubeconfig);
    expect(preview.runs[0].steps, kubeconfig).toMatchObject([{ status: 'succeeded' }, { reason: 'strict' }]);
  }
});

podTest('a misspelt selector stops Helm before its migration, and a workload that is new does not', async ({ ns }) => {
  const migration = {
    apiVersion: 'v1',
    kind: 'ConfigMap',
    metadata: { name: 'migration', annotations: { 'helm.sh/hook': 'pre-upgrade' } },
  };
  const shop = app(4, ns);
  const writer = idle('api', { labels: { role: 'writer' } });
  const steps = (selector: string) => [{ scaleDown: { selector } }, { scaleDown: { names: ['added'] } }];
  await shop.deploy([writer]);
  const upgrade = (selector: string) =>
    shop.deploy([writer, idle('added'), migration], { steps: steps(selector), allowFailure: true });
  const migrated = async () => Boolean(await api.get({ ...migration, metadata: { namespace: ns, name: 'migration' } }));

  const refused = await upgrade('role=wirter');
  expect([refused.code, await migrated()]).toEqual([1, false]);
  expect(refused.stdout + refused.stderr).toContain('matches nothing');
  const passed = await upgrade('role=writer');
  expect([passed.code, await migrated()], passed.stderr).toEqual([0, true]);
});

test('a CronJob or DaemonSet that would run on refuses the step, and a do-not-delete mark stops nothing', async ({
  ns,
}) => {
  const labels = { 'app.kubernetes.io/instance': 'shop' };
  const ours = (object, more = {}) => api.create({ ...object, metadata: { ...object.metadata, labels, ...more } });
  const annotations = { 'helm.sh/resource-policy': 'keep', 'argocd.argoproj.io/sync-options': 'Prune=false' };
  await Promise.all([
    ours(statefulSet(ns, 'db', { pod: { schedulerName: 'nobody' } }), { annotations }),
    ours(cronJob(ns, 'nightly'), { annotations }),
    ours(cronJob(ns, 'retired', { suspend: true })),
    ours(daemonSet(ns, 'agent')),
    api.create(cronJob(ns, 'unrelated')),
  ]);
  const release = 'shop';

  const { report } = expectExit(await runPlan(ns, [{ scaleDown: { release } }]), 3);
  const { message } = report.steps[0];
  expect(message).toContain(`CronJob ${ns}/nightly, DaemonSet ${ns}/agent`);
  const [including, leavingOut] = [...message.matchAll(/"resources: \[(.*?)\]"/g)].map(([, it]) => it.split(', '));
  expect(await counts(ns, 'StatefulSet')).toEqual({ db: 1 });

  const dryRun = async (plan: object[], ...args: string[]) =>
    outcomes(expectExit(await runPlan(ns, plan, { args: ['--dry-run', ...args] }), 0).report);
  const everything = { db: 'scaled/held', nightly: 'scaled/held', retired: 'unchanged/held', agent: 'scaled/held' };
  expect(await dryRun([{ scaleDown: { release, resources: including } }])).toEqual(everything);
  const inTwoSteps = [{ scaleDown: { release } }, { scaleDown: { release, resources: including.slice(2) } }];
  expect(await dryRun(inTwoSteps)).toEqual(everything);
  expect(await dryRun([{ hold: { release, resources: ['statefulsets.apps'], set } }])).toEqual({ db: 'patched/held' });
  const [general, special] = inTwoSteps;
  const when = { exists: { resources: ['configmaps'], names: ['none'] } };
  const idlers = [{ events: ['pre-delete'] }, { when }, { name: 'first', once: true }].map((it) => ({
    ...special,
    ...it,
  }));
  for (const other of [...idlers, { hold: { ...special.scaleDown, set: { '/metadata/labels/a': 'b' } } }]) {
    const { report } = await runPlan(ns, [general, other], { args: ['--dry-run', '--event=pre-upgrade'] });
    expect(report.steps[0].reason, JSON.stringify(other)).toBe('left-running');
  }
  const always = { absent: when.exists };
  expect(await dryRun(inTwoSteps.map((it) => ({ ...it, when: always })))).toEqual(everything);
  // An uninstall cannot be given another plan.
  const uninstall = [{ scaleDown: { release }, events: ['pre-delete'] }];
  expect(await dryRun(uninstall, '--event=pre-delete')).toEqual({ db: 'scaled/held' });
  expect((await verdicts(ns, { byName: { scaleDown: { names: ['db', 'agent'] } } }, [])).byName).toBe('left-running');

  expectExit(await runPlan(ns, [{ scaleDown: { release, resources: leavingOut } }]), 0);
  expect(await counts(ns, 'StatefulSet')).toEqual({ db: 0 });
});

test('a dry run names the unready pods that a scale-down would delete', async ({ ns }) => {
  await setWithPods(ns, 'db', [false, false, false]);
  const plan = [{ scaleDown: { names: ['db'], deleteStuckPods: true } }];

  const dry = outcomes(expectExit(await runPlan(ns, plan, { args: ['--dry-run'] }), 0).report);

  expect(dry).toEqual({ db: 'scaled/held', 'db-1': 'deleted/stuck', 'db-2': 'deleted/stuck' });
  expect(await api.list('v1', 'Pod', { namespace: ns })).toHaveLength(3);
  expect(outcomes(expectExit(await runPlan(ns, plan), 0).report)).toEqual(dry);
});

podTest("a held DaemonSet stays held through Helm 4's apply", async ({ ns }) => {
  const agent = (version: string) =>
    daemonSet(undefined, 'agent', { nodeSelector: { 'kubernetes.io/os': 'linux' }, hostname: version });
  const live = daemonSet(ns, 'agent');
  const plan = [{ scaleDown: { resources: ['daemonsets.apps'], names: ['agent'] } }, { restore: { wait: false } }];
  const wanted = () =>
    eventually(async () => {
      const { status, metadata } = await api.get(live);
      return status?.observedGeneration === metadata.generation && [status.desiredNumberScheduled];
    });
  await app(4, ns).deploy([agent('one')]);
  expectExit(await runPlan(ns, plan, { args: ['--event=pre-upgrade'] }), 0);

  await app(4, ns).deploy([agent('two')]);

  expect(await wanted()).toEqual([0]);
  expectExit(await runPlan(ns, plan, { args: ['--event=post-upgrade'] }), 0);
  expect(await wanted()).toEqual([1]);
  expect((await specOf(live)).template).toMatchObject({ spec: { hostname: 'two' } });
});
