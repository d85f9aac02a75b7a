// The chart derives RBAC in Go templates and the program in TypeScript. They must agree on every grant.
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { rulesOf, runSpecOf } from '../../src/engine/task.ts';
import { syncFailRules } from '../../src/failure-watcher/permissions.ts';
import { defaultEventsOf, parsePlan } from '../../src/plan/plan.ts';
import { actions } from '../../src/plan/schema.ts';
import { rbacObjects } from '../../src/rbac/objects.ts';
import { EVENTS, type HookEvent } from '../../src/util/events.ts';
import { copyOfChart, pretend } from '../support/charts.ts';
import { chartPath, chartsweep } from '../support/index.ts';
import { containerOf, grantsOf, jobsOf, parseManifests, planOf, type Rendered, render } from '../support/rendering.ts';

type Step = Record<string, unknown>;

const PLACES = [{}, { namespace: 'other' }, { namespace: 7 }, { allNamespaces: true }, { namespaceSelector: 'a=b' }];
const FILTERS = [{ names: ['a', 'system:b c', 12345678] }, { selector: { a: 'b' } }, { release: 'db' }, { all: true }];
const TYPES = [
  { resources: ['cm', 'Deployment.apps'] },
  { resources: ['nodes', 'widgets.example.com'] },
  { resources: ['secrets', 'widgets.example.com'], clusterScoped: true },
];
const WEBHOOKS = 'mutatingwebhookconfigurations.admissionregistration.k8s.io';
const SCALABLE = [{}, { resources: ['replicasets.apps', 'clonesets.apps.kruise.io'] }];
const PAUSABLE = [{ resources: ['cj'] }, { resources: ['daemonsets.apps', 'deploy'] }];

/** Every way to take one choice from each list. */
const product = (...lists: object[][]): object[] =>
  lists.reduce((all, list) => all.flatMap((one) => list.map((other) => ({ ...one, ...other }))), [{}]);

const FORMS: Record<string, object[]> = {
  delete: [
    ...product(TYPES, FILTERS, PLACES),
    ...product([{ removeFinalizers: ['a/b'] }], TYPES.slice(2), FILTERS.slice(0, 2), PLACES.slice(2, 4)),
  ],
  restart: product([{}, { resources: ['daemonsets.apps'] }], FILTERS.slice(0, 2), PLACES.slice(1)),
  fail: [{ message: 'no' }],
  wait: [
    ...product([{ for: 'ready' }], TYPES, FILTERS, PLACES),
    ...product([{ for: 'ready' }, { for: 'absent' }], [{ resources: [WEBHOOKS], names: ['a'] }], PLACES),
  ],
  patch: product([{ set: { '/metadata/labels/a': 'b' } }], TYPES, FILTERS.slice(0, 2), PLACES),
  setMetadata: product([{ labels: { a: 'b' } }], TYPES, FILTERS, PLACES),
  applyCRDs: product(
    [{}, { names: ['widgets.example.com', 'gadgets.example.com'] }],
    [
      {},
      { files: ['/crds/a.yaml'] },
      { chartFiles: ['/crds/a.yaml'] },
      { storageNamespace: 'flux' },
      { driver: 'configmap' },
    ],
  ),
  migrateStoredVersions: [
    { names: ['widgets.example.com'] },
    { names: ['widgets.example.com', 'gadgets.example.com'] },
  ],
  recreate: product(
    [
      {},
      { resources: ['statefulsets.apps'], names: ['db'] },
      { resources: ['deployments.apps', 'jobs.batch'] },
      { resources: ['services', 'daemonsets.apps'], names: ['a', 7] },
      { resources: ['widgets.example.com'], names: ['a'], clusterScoped: true },
    ],
    [{}, { namespace: 'other', storageNamespace: 'flux' }],
  ),
  unstick: product(FILTERS, PLACES),
  scaleDown: [
    ...product(SCALABLE, FILTERS, PLACES),
    ...product(PAUSABLE, FILTERS.slice(0, 2), PLACES),
    ...product(SCALABLE, FILTERS.slice(0, 2), PLACES).map((unlessUsedBy) => ({
      namespace: 'shared',
      names: ['server'],
      unlessUsedBy,
    })),
    ...product([{ all: true }], [{ deleteStuckPods: true }, { deleteStuckPods: false }], PLACES),
  ],
  hold: product([{ set: { '/metadata/labels/a': 'b' } }], TYPES, [FILTERS[0], FILTERS[1]], PLACES),
  restore: [
    ...product(SCALABLE, [{}, { all: false }, ...FILTERS], PLACES),
    ...product([...PAUSABLE, ...product([{ fields: true }], TYPES)], [{}, FILTERS[0]], PLACES.slice(0, 4)),
  ],
  prune: [
    ...product([{ resources: ['services', 'secrets'] }, { resources: ['secrets.example.com'] }], PLACES),
    ...product([{}, ...TYPES], [{}, { release: 'app' }, { release: 'db' }, { names: ['a'] }], PLACES),
    ...product([{}, { release: 'db' }], [{ storageNamespace: 'flux' }, { driver: 'configmap' }], PLACES),
    ...product([{ wanted: [] }, { wanted: ['a'] }], FILTERS, PLACES),
    ...product(
      ['nodes', 'secrets', 'apps.example.com'].map((resource) => ({ owner: { resource, name: 'o' }, wanted: ['a'] })),
      [{}, { namespace: 'other' }, { clusterScoped: true }],
    ),
  ],
  deleteWebhookConfigurations: product(
    [{ renamed: { old: 'new', older: 5 } }, { renamed: { old: 'new' }, names: ['z'] }, ...FILTERS],
    [{}, { type: 'mutating' }],
    [{}, { namespace: 'other' }, { backend: 'hooks/svc' }, { backend: 'hooks.example.com' }],
  ),
};

// Some products are bad plans, such as a cluster-scoped type in a namespace.
const SPECS = Object.fromEntries(
  Object.entries(FORMS).map(([key, forms]) => [key, forms.filter((spec) => !actions[key]?.check?.(spec).length)]),
);

// The grants on a Job's own objects have a test of their own.
const sorted = (objects: Rendered[]) =>
  grantsOf(objects)
    .filter(({ name }) => !name?.startsWith('app-chartsweep-'))
    .map((grant) => JSON.stringify(grant))
    .sort();
const flagOf = (job: Rendered, name: string) =>
  containerOf(job)
    .args?.find((arg) => arg.startsWith(`--${name}=`))
    ?.split('=')[1];
const rolesOf = (objects: Rendered[], job: Rendered) =>
  objects.filter(({ metadata }) => metadata.labels?.['chartsweep/job'] === job.metadata.labels?.['chartsweep/job']);

async function expectSameGrants(
  steps: Step[],
  { mode = 'hooks', revision = 1, keda = true, frozenRevision = false } = {},
) {
  const objects = await render(
    { steps, mode, rbac: { keda }, frozenRevision },
    { chart: revision === 1 ? chartPath : pretend(copyOfChart(), { revision }) },
  );
  const plan = parsePlan(Buffer.from(JSON.stringify({ steps })), 'plan');
  const invocation = {
    namespace: 'shop',
    release: 'app',
    revision: mode === 'hooks' && !frozenRevision ? revision : undefined,
  };
  const served: unknown[] = [];
  for (const job of jobsOf(objects).filter(({ spec }) => spec?.completions !== 0)) {
    expect(flagOf(job, 'revision')).toBe(invocation.revision?.toString());
    const hook = job.metadata.annotations?.['helm.sh/hook'];
    const isSyncFail = hook && flagOf(job, 'event') === 'failure';
    for (const event of hook && !isSyncFail ? hook.split(',') : [flagOf(job, 'event')]) {
      const kedaRbac = !containerOf(job).args?.includes('--no-keda-rbac');
      const run = runSpecOf(plan, { ...invocation, event: event as HookEvent, job: flagOf(job, 'job'), kedaRbac });
      const rules = [...rulesOf(run), ...(isSyncFail ? syncFailRules('shop') : [])];
      const wanted = rbacObjects(rules, { name: 'any', namespace: 'shop' }) as Rendered[];
      expect(sorted(rolesOf(objects, job)), `${event} of ${JSON.stringify(steps)}`).toEqual(sorted(wanted));
      // A Job with no steps only checks the revision.
      if (run.tasks.length > 0 || !run.startedBy) served.push(event);
    }
  }
  // An action that only follows up on a Helm hook gets no Job for Argo CD's failures.
  const events = (mode === 'job' ? [undefined] : EVENTS).filter((event) =>
    runSpecOf(plan, { ...invocation, event }).tasks.some(
      ({ action }) => event !== 'failure' || !(frozenRevision || actions[action]?.followsUp),
    ),
  );
  if (mode !== 'manual') expect(served.sort()).toEqual(events.sort());
  expect(JSON.stringify(grantsOf(objects))).not.toMatch(/\*|deletecollection|"name":""/);
}

// The watcher's grants have a test of their own.
const eventsFor = (action: string) =>
  EVENTS.filter((event) => event !== 'failure' && (action !== 'prune' || !/^roll|rollback/.test(event)));

test.concurrent.for(Object.keys(actions))('the chart grants what %s needs, in every form', async (action) => {
  const specs = [...(SPECS[action] ?? [])];
  expect(specs).not.toEqual([]);
  // One form to an event, so that no form's grants hide another's.
  const events = eventsFor(action);
  while (specs.length > 0) {
    const batch = specs.splice(0, events.length);
    await expectSameGrants(batch.map((spec, index) => ({ [action]: spec, events: [events[index]] })));
  }
});

test('a plain restore gets the rules of scale-downs on other events', async () => {
  for (const scaleDown of product(SCALABLE.slice(1), FILTERS.slice(0, 2), PLACES)) {
    const elsewhere = { scaleDown: { all: true, namespace: 'far' }, kubeconfig: '/second' };
    await expectSameGrants([{ scaleDown }, elsewhere, { restore: {} }]);
  }
});

test('a restore on failure may look at the Jobs that the plan waits for', async () => {
  const wait = (more: object, event = 'post-upgrade') => ({
    wait: { resources: ['jobs.batch'], for: 'ready', ...more },
    events: [event],
  });
  const waits = [
    wait({ names: ['a'], namespace: 'far' }),
    wait({ all: true, namespace: 'b' }, 'pre-delete'),
    wait({ all: true, namespace: 'c', for: 'absent' }),
  ];
  for (const mode of ['hooks', 'manual']) await expectSameGrants([...waits, { restore: {} }], { mode });
});

test('a restore gets the rules for the fields that its plan holds, with or without a selection of its own', async () => {
  const takers = [
    ...TYPES.map((types) => ({
      hold: { ...types, names: ['a'], namespace: 'other', set: { '/metadata/labels/a': 'b' } },
    })),
    { scaleDown: { ...PAUSABLE[0], all: true } },
  ];
  const restores = [{}, { namespace: 'other' }, { names: ['a'], resources: ['widgets.example.com'] }];
  const events = ['post-install', 'post-upgrade', 'post-delete'];
  await expectSameGrants([...takers, ...restores.map((restore, index) => ({ restore, events: [events[index]] }))]);
});

test.for([2, 33, 34, 1000])('a hook of revision %i reads the same records by name', (revision) =>
  expectSameGrants([{ prune: {} }, { unstick: { all: true } }], { revision }),
);

test.concurrent.for([1, 40])('they agree on what conditions need, in revision %i', async (revision) => {
  const lookups = [
    ...product(TYPES.slice(0, 1), FILTERS.slice(0, 2), PLACES.slice(1)),
    ...product([{ resources: [WEBHOOKS], names: ['a'] }], [{ where: 'ready' }, { where: 'present' }]),
  ];
  const conditions = [
    ...lookups.map((lookup, index) => ({ [index % 2 ? 'exists' : 'absent']: lookup })),
    ...[{}, { storageNamespace: 'flux', driver: 'configmap' }].map((it) => ({ fromVersion: '<2', ...it })),
  ];
  const events = eventsFor('prune');
  while (conditions.length > 0) {
    const steps = conditions
      .splice(0, events.length)
      .map((when, index) => ({ when, unstick: { names: ['db'] }, events: [events[index]] }));
    await expectSameGrants(steps, { revision });
  }
  const elsewhere = { when: { exists: lookups[0], fromVersion: '1' }, kubeconfig: '/second' };
  await expectSameGrants([{ ...elsewhere, scaleDown: { all: true } }], { revision, frozenRevision: revision > 1 });
});

test("they agree without KEDA's rules, and with a frozen revision", () =>
  expectSameGrants([{ scaleDown: { all: true } }, { restore: {} }, { prune: {} }, { unstick: { all: true } }], {
    keda: false,
    frozenRevision: true,
  }));

const LIVE = ['--api-versions', 'apps/v1/Deployment'];

test.concurrent.for<[string, string | boolean, string[], boolean]>([
  ['in a render with no cluster', 'auto', [], true],
  ['when only some API versions are given', 'auto', ['--api-versions', 'monitoring.coreos.com/v1'], true],
  ['on a cluster with KEDA', 'auto', [...LIVE, '--api-versions', 'keda.sh/v1alpha1'], true],
  ['on a cluster without it', 'auto', LIVE, false],
  ['when they are forced on', true, LIVE, true],
  ['when they are forced off', false, [], false],
])("KEDA's rules %s", async ([, keda, args, granted]) => {
  const objects = await render({ steps: [{ scaleDown: { all: true } }, { restore: {} }], rbac: { keda } }, { args });
  expect(grantsOf(objects).some(({ group }) => group === 'keda.sh')).toBe(granted);
  expect(jobsOf(objects).map((job) => !containerOf(job).args?.includes('--no-keda-rbac'))).toEqual(
    Array(5).fill(granted),
  );
});

test('they agree on mixed plans, in every mode', async () => {
  const step = fc.constantFrom(...Object.keys(SPECS)).chain((action) =>
    fc
      .tuple(
        fc.constantFrom(...(SPECS[action] ?? [])),
        fc.subarray(eventsFor(action), { maxLength: 2 }),
        fc.constantFrom({}, {}, { once: true }, { once: 0 }, { kubeconfig: '/second' }, { allow: ['no-backup'] }),
      )
      .map(([spec, events, more]) => {
        const fallback = defaultEventsOf(actions[action], spec) ? undefined : ['post-upgrade'];
        return { [action]: spec, events: events.length ? events : fallback, ...more };
      }),
  );
  const steps = fc.array(step, { minLength: 2, maxLength: 6 });
  await fc.assert(
    fc.asyncProperty(steps, fc.constantFrom('hooks', 'job', 'manual'), (list, mode) =>
      expectSameGrants(
        list.map((it, index) => ({ ...it, name: `step ${index}` })),
        { mode },
      ),
    ),
    { seed: 1, numRuns: 30 },
  );
});

test("`chartsweep rbac`, given a Job's own flags, prints that Job's grants", async () => {
  const steps = [
    { scaleDown: { namespace: 'shared', release: 'ollama' } },
    { restore: {} },
    { deleteWebhookConfigurations: { renamed: { old: 'new' } } },
    { prune: {} },
  ];
  for (const args of [[], ['--is-upgrade']]) {
    const objects = await render({ steps }, { major: 3, args });
    expect(jobsOf(objects)).toHaveLength(args.length > 0 ? 5 : 6);
    for (const job of jobsOf(objects)) {
      const { stdout } = await chartsweep(['rbac', ...(containerOf(job).args ?? []).slice(1)], { plan: planOf(job) });
      expect(sorted(parseManifests(stdout))).toEqual(sorted(rolesOf(objects, job)));
    }
    expect(grantsOf(objects).filter(({ resource, name }) => resource === 'secrets' && !name)).toEqual([]);
  }
});

test('a namespace that may be missing gets no Role', async () => {
  const steps = [{ scaleDown: { namespace: 'shared', names: ['ollama'] } }];
  const grants = grantsOf(await render({ steps, rbac: { optionalNamespaces: ['shared'] } }));
  expect(new Set(grants.map(({ namespace }) => namespace))).toEqual(new Set([undefined, 'shop']));
  expect(grants).toContainEqual({ group: 'apps', resource: 'deployments/scale', verb: 'patch', name: 'ollama' });
});

test('an existing account is bound and not created, and rbac.create turns the roles off', async () => {
  const values = { steps: [{ prune: {} }], serviceAccount: { name: 'mine' } };
  const objects = await render(values);
  expect(objects.map(({ kind }) => kind)).toEqual(['Role', 'RoleBinding', 'Job']);
  expect(objects[1]?.subjects).toMatchObject([{ name: 'mine', namespace: 'shop' }]);
  expect(await render({ ...values, rbac: { create: false } })).toMatchObject([
    { spec: { template: { spec: { serviceAccountName: 'mine' } } } },
  ]);
});
