// Held values are private, and what is stored about them commands nobody.
import { expect } from 'vitest';
import { idle } from '../support/app.ts';
import { api, chartsweep, eventually, expectExit, outcomes, runPlan, test, unique } from '../support/index.ts';
import { databaseType } from '../support/operator.ts';
import { FIELD_STORE, fieldStore, specOf } from '../support/pausable.ts';
import { configMap, leastPrivileged, undo } from '../support/state.ts';

const restore = { restore: { wait: false } };
const on = (event: string) => ({ args: ['--event', event] });
const configMapsIn = async (namespace: string) => JSON.stringify(await api.list('v1', 'ConfigMap', { namespace }));

interface Stored {
  holds: Record<string, unknown>[];
}

/** Rewrites the hold store of fields, as anybody with the edit role may. */
async function editHoldStore(ns: string, edit: (stored: Stored) => void) {
  const secret = await fieldStore(ns);
  const stored = JSON.parse(Buffer.from(secret?.data?.['state.json'] ?? '', 'base64').toString());
  edit(stored);
  if (secret) await api.patch(secret, { stringData: { 'state.json': JSON.stringify(stored) } });
}

test('no report, warning, log, listing or ConfigMap has a held text, and numbers and booleans show', async ({ ns }) => {
  const { resource, database } = await databaseType();
  const spec = { password: 'hush-1', env: [{ name: 'KEY', value: 'hush-2' }], size: 3 };
  const [pg, gone] = await Promise.all(['pg', 'gone'].map((name) => api.create(database(ns, name, spec))));
  const set = { '/spec/password': 'hush-3', '/spec/env/KEY/value': 'hush-4', '/spec/size': 0 };
  const hold = { resources: [resource], names: ['pg', 'gone'], set };
  const plan = [{ hold }, restore];

  const results = [await runPlan(ns, plan, on('pre-upgrade')), await runPlan(ns, plan, on('pre-upgrade'))];
  results.push(await runPlan(ns, [{ hold: { ...hold, holder: 'other', set: { '/spec/password': 'hush-5' } } }]));
  await api.patch(pg, { spec: { password: 'hush-6' } });
  results.push(await runPlan(ns, plan, on('pre-upgrade')));
  await Promise.all([api.patch(pg, { spec: { password: 'hush-7' } }), api.remove(gone)]);
  for (const output of ['text', 'json']) results.push(await chartsweep(['holds', '-n', ns, '-o', output]));
  const stored = await configMapsIn(ns);
  const last = await runPlan(ns, plan, on('post-upgrade'));
  results.push(last);

  expect(results.map(({ code }) => code)).toEqual([0, 0, 3, 0, 0, 0, 0]);
  for (const text of [stored, ...results.map(({ stdout, stderr }) => stdout + stderr)])
    expect(text).not.toContain('hush');
  expect(last.stdout).toContain('/spec/size is 3 again');
  expect(last.stdout).toContain('/spec/env/KEY/value');
  expect(await specOf(pg)).toEqual({ ...spec, password: 'hush-7' });
  // The value that was not put back can still be had.
  expect(last.stdout).toContain(`in the Secret ${ns}/${FIELD_STORE}`);
  expect(JSON.parse(atob((await fieldStore(ns))?.data?.['state.json'] ?? ''))).toMatchObject({
    holds: [],
    dropped: [{ name: 'pg', values: { '/spec/password': 'hush-6' } }],
  });
});

test('a held or patched map keeps the keys that others add, and not the defaults of the server', async ({ ns }) => {
  const spec = { strategy: { type: 'Recreate' } };
  const pod = { nodeSelector: { pool: 'a' } };
  const set = {
    '/spec/strategy': { type: 'RollingUpdate' },
    '/spec/template/spec/nodeSelector': { pool: 'none' },
    '/spec/template/spec/securityContext': { runAsUser: 7, seLinuxOptions: { level: 's0' } },
  };
  for (const action of ['hold', 'patch']) {
    const web = await api.create(idle(action, { ns, spec, pod }));
    const step = { [action]: { resources: ['deployments.apps'], names: [action], set } };
    const { report } = expectExit(await runPlan(ns, [step]), 0);
    const added = { nodeSelector: { zone: 'z' }, securityContext: { seLinuxOptions: { role: 'r' } } };
    await api.patch(web, { spec: { template: { spec: added } } });

    expectExit(await (action === 'hold' ? runPlan(ns, [restore, step], on('post-upgrade')) : undo(ns, report.run)), 0);

    const { strategy, template } = (await specOf(web)) as { strategy: object; template: { spec: typeof added } };
    expect([strategy, template.spec.nodeSelector]).toEqual([spec.strategy, { pool: 'a', zone: 'z' }]);
    expect(template.spec.securityContext.seLinuxOptions).toEqual({ role: 'r' });
  }
});

test('holds that were stored in a ConfigMap move to the Secret when they are joined', async ({ ns }) => {
  const { resource, database } = await databaseType();
  const pg = await api.create(database(ns, 'pg', { mode: 'off', password: 'hush' }));
  const claim = { holder: 'old', run: 'r', since: '-', order: 0, pointers: ['/spec/mode'] };
  const fields = [{ pointer: '/spec/mode', edit: { path: ['spec', 'mode'], before: 'on', after: 'off' } }];
  const holds = [{ resource, kind: pg.kind, name: 'pg', uid: pg.metadata.uid, holders: [claim], fields }];
  const data = { 'state.json': JSON.stringify({ kind: 'FieldHolds', formatVersion: 1, holds }) };
  await api.create(configMap(ns, FIELD_STORE, {}, data));
  const hold = { resources: [resource], names: ['pg'], set: { '/spec/mode': 'off', '/spec/password': '' } };
  const plan = [{ hold }, restore];
  const kubeconfig = await leastPrivileged(ns, plan);

  await eventually(async () => expectExit(await runPlan(ns, plan, { kubeconfig, ...on('pre-upgrade') }), 0));
  expect(await configMapsIn(ns)).not.toMatch(/hush|FieldHolds/);

  expectExit(await runPlan(ns, plan, { kubeconfig, ...on('post-upgrade') }), 0);
  expect(await specOf(pg)).toEqual({ mode: 'off', password: 'hush' });
  expectExit(await runPlan(ns, [{ restore: { holder: 'old' } }, { hold }], on('post-upgrade')), 0);
  expect([await specOf(pg), await fieldStore(ns)]).toEqual([{ mode: 'on', password: 'hush' }, undefined]);
});

test("beyond the edit role, a plan's restore writes only the types and fields that its steps hold", async ({ ns }) => {
  const user = (name: string) => [{ apiGroup: 'rbac.authorization.k8s.io', kind: 'User', name }];
  const binding = await api.create({
    apiVersion: 'rbac.authorization.k8s.io/v1',
    kind: 'RoleBinding',
    metadata: { namespace: ns, name: 'readers' },
    roleRef: { apiGroup: 'rbac.authorization.k8s.io', kind: 'Role', name: unique('none') },
    subjects: user('alice'),
  });
  const selection = { resources: ['rolebindings.rbac.authorization.k8s.io'], names: ['readers'] };
  const plan = { name: 'app', steps: [{ hold: { ...selection, set: { '/metadata/labels/held': 'yes' } } }, restore] };
  const start = (step: object) => runPlan(ns, { name: 'app', steps: [{ restore: step }] });
  expectExit(await runPlan(ns, plan, on('pre-upgrade')), 0);
  let honest: Stored['holds'] = [];
  const edit = { path: ['subjects'], before: user('mallory'), after: user('alice') };
  await editHoldStore(ns, (stored) => {
    honest = stored.holds;
    stored.holds = [{ ...honest[0], fields: [{ pointer: '/metadata/labels/held', edit }] }];
  });

  const refused = expectExit(await runPlan(ns, plan, on('post-upgrade')), 3);
  expect(outcomes(refused.report)).toEqual({ readers: 'refused/not-in-plan' });
  expect(refused.report.steps[0].message).toMatch(/\/subjects.*chartsweep restore -n/);
  for (const step of [{}, { ...selection, fields: true }]) expectExit(await start(step), 3);
  // A step that takes a hold finishes a release that it finds begun.
  await editHoldStore(ns, ({ holds: [hold] }) =>
    Object.assign(hold, { releasedBy: (hold.holders as object[])[0], holders: [] }),
  );
  expectExit(await runPlan(ns, plan, on('pre-upgrade')), 3);
  expect(await api.get(binding)).toMatchObject({ subjects: user('alice') });

  // Nor can the value of a field that the plan does hold be changed, be it by way of a second hold.
  const forged = {
    pointer: '/metadata/labels/held',
    edit: { path: ['metadata', 'labels', 'held'], before: 'forged', after: 'yes' },
  };
  await editHoldStore(ns, (stored) => Object.assign(stored, { holds: [{ ...honest[0], fields: [forged] }] }));
  for (const event of ['post-upgrade', 'pre-upgrade'])
    expect(expectExit(await runPlan(ns, plan, on(event)), 3).report.steps[0].message).toContain(
      'nothing on it confirms',
    );

  await editHoldStore(ns, (stored) => Object.assign(stored, { holds: honest }));
  expectExit(await start({ ...selection, fields: ['/metadata/labels/held'] }), 0);
  expect((await api.get(binding))?.metadata.labels).toBeUndefined();
});

test("a record cannot stretch a plan's restore to an object or a switch that it does not name", async ({ ns }) => {
  const { resource, database } = await databaseType();
  const [pg, other] = await Promise.all(
    ['pg', 'other'].map((name) => api.create(database(ns, name, { stop: false, safe: true }))),
  );
  await api.patch(pg, { metadata: { labels: { mine: 'yes' } } });
  const selection = { resources: [resource], selector: 'mine=yes' };
  const steps = [{ hold: { ...selection, set: { '/spec/stop': true } } }, restore];
  expectExit(await runPlan(ns, { name: 'app', steps }, on('pre-upgrade')), 0);
  const flip = (key: string, after: boolean) => ({
    pointer: `/spec/${key}`,
    edit: { path: ['spec', key], before: !after, after },
  });
  await editHoldStore(ns, ({ holds }) => {
    holds.push({ ...holds[0], name: 'other', uid: other.metadata.uid, fields: [flip('stop', false)] });
    holds[0].fields = [flip('stop', true), flip('safe', true)];
  });

  for (const own of [steps, [{ restore: { ...selection, fields: ['/spec/stop'] } }]]) {
    const { report } = expectExit(await runPlan(ns, { name: 'app', steps: own }, on('post-upgrade')), 3);
    expect(outcomes(report)).toEqual({ pg: 'refused/not-in-plan', other: 'refused/not-in-plan' });
  }
});

test('a held field follows its item in a list with no names, and no other item takes its place', async ({ ns }) => {
  const toleration = (key: string, effect = 'NoExecute') => ({ key, operator: 'Exists', effect });
  const [one, held, two] = [toleration('one', 'NoSchedule'), toleration('one'), toleration('two')];
  for (const [name, since, expected] of [
    ['removed', [two], [two]],
    ['inserted', [toleration('new'), held, two], [toleration('new'), one, two]],
  ] as const) {
    const web = await api.create(idle(name, { ns, pod: { tolerations: [one, two] } }));
    const set = { '/spec/template/spec/tolerations/0/effect': 'NoExecute' };
    expectExit(await runPlan(ns, [{ hold: { resources: ['deployments.apps'], names: [name], set } }]), 0);
    await api.patch(web, { spec: { template: { spec: { tolerations: since } } } });

    expectExit(await runPlan(ns, [restore]), 0);

    expect(await specOf(web)).toHaveProperty('template.spec.tolerations', expected);
  }
});

test('a held list keeps the items that others add, and a copy of a held object gets its values back', async ({
  ns,
}) => {
  const { resource, database } = await databaseType();
  const [a, b, added] = ['A', 'B', 'NEW'].map((name) => ({ name, value: 'v' }));
  const spec = { args: ['a', 'b', 'c'], env: [a, b], whole: ['x', 'y'] };
  const [pg, copy] = await Promise.all(['pg', 'copy'].map((name) => api.create(database(ns, name, spec))));
  const set = { '/spec/args/1': 'held', '/spec/env/A': null, '/spec/whole': ['held'] };
  const plan = [{ hold: { resources: [resource], all: true, set } }, restore];
  expectExit(await runPlan(ns, plan, on('pre-upgrade')), 0);
  const held = await specOf(copy);
  await api.remove(copy);
  await api.create(database(ns, 'copy', held));
  await api.patch(pg, { spec: { args: ['new', 'a', 'held', 'c'], env: [b, added], whole: ['held', 'new'] } });

  expectExit(await runPlan(ns, plan, on('post-upgrade')), 0);

  expect(await specOf(pg)).toEqual({ args: ['new', 'a', 'b', 'c'], env: [a, b, added], whole: ['x', 'y', 'new'] });
  expect(await specOf(copy)).toEqual(spec);
});
