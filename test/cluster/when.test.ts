import { expect } from 'vitest';
import { HELM_MAJORS, idle } from '../support/app.ts';
import { exampleChart } from '../support/examples.ts';
import {
  api,
  chartsweep,
  createService,
  expectExit,
  faultProxy,
  helm,
  objectWrites,
  podSpec,
  replicasOf,
  runArgs,
  runPlan,
  runThoroughly,
  setEndpoint,
  startChartsweep,
  test,
  unique,
  webhookConfiguration,
} from '../support/index.ts';
import { configMap, historyOf, leastPrivileged, stateOf } from '../support/state.ts';

const maps = (...names) => ({ resources: ['configmaps'], names });
/** A step that does nothing, so that its status tells whether its conditions held. */
const probe = (when, name?) => ({ name, when, wait: { ...maps('none'), for: 'absent' } });
const statuses = ({ report }) => report.steps.map(({ status }) => status);

test('each condition is judged with no more than the derived permissions', async ({ ns }) => {
  const labels = { 'helm.sh/chart': 'k8s-shop-1.9.0-beta_7', tier: 'db' };
  await api.create(configMap(ns, 'db', { labels }, { size: '10' }));
  await api.create(configMap(ns, 'bare'));
  await createService(ns, 'hooks');
  const hooks = await api.create(
    webhookConfiguration('validating', unique('hooks'), { service: { namespace: ns, name: 'hooks' } }),
  );
  const webhook = {
    resources: ['validatingwebhookconfigurations.admissionregistration.k8s.io'],
    names: [hooks.metadata.name],
    where: 'ready',
  };
  const cases = {
    named: [{ exists: maps('missing', 'db') }, true],
    missing: [{ exists: maps('missing') }, false],
    absent: [{ absent: maps('missing') }, true],
    'not absent': [{ absent: { resources: ['configmaps'], selector: 'tier=db' } }, false],
    'no such type': [{ absent: { resources: ['things.none.test'], all: true } }, true],
    'both hold': [{ exists: maps('db'), absent: maps('missing') }, true],
    'one holds': [{ exists: maps('db'), absent: maps('bare') }, false],
    equal: [{ exists: { ...maps('db'), where: 'jsonpath={.data.size}=10' } }, true],
    unequal: [{ exists: { ...maps('db'), where: 'jsonpath={.data.size}!=10' } }, false],
    older: [{ exists: { ...maps('db'), chartVersion: '>=1.2, <2' } }, true],
    newer: [{ exists: { ...maps('db'), chartVersion: '>=2' } }, false],
    // In doubt, a wait runs.
    unlabelled: [{ exists: { ...maps('bare'), chartVersion: '*' } }, true],
    'own state': [
      { exists: { resources: ['configmaps'], selector: 'app.kubernetes.io/managed-by=chartsweep' } },
      false,
    ],
    callable: [{ exists: webhook }, true],
  };
  const plan = Object.entries(cases).map(([name, [when]]) => probe(when, name));

  const { report } = expectExit(await runThoroughly(ns, plan, { kubeconfig: await leastPrivileged(ns, plan) }), 0);

  const step = (name) => report.steps.find((it) => it.name === name);
  expect(report.steps.map(({ name, status, reason }) => [name, status, reason])).toEqual(
    Object.entries(cases).map(([name, [, holds]]) =>
      holds ? [name, 'succeeded', undefined] : [name, 'skipped', 'when'],
    ),
  );
  expect(step('not absent').message).toBe(`found ConfigMap ${ns}/db`);
  expect(step('unequal').message).toBe('found no configmaps named db where jsonpath={.data.size}!=10');
  expect(step('unlabelled').warnings).toEqual([
    expect.stringContaining(`may match. ConfigMap ${ns}/bare: it has no version`),
  ]);

  await setEndpoint(ns, 'hooks', false);
  const again = await runPlan(ns, [probe(cases['own state'][0]), probe({ exists: webhook })]);
  expect(statuses(again)).toEqual(['skipped', 'skipped']);
  const unknown = await runPlan(ns, [probe({ absent: { ...maps('db'), where: 'jsonpath={.data}=10' } })]);
  expect(expectExit(unknown, 3).report.steps[0]).toMatchObject({ reason: 'unknown' });
});

test('absent does not hold while an object may match', async ({ ns }) => {
  const doomed = await api.create(configMap(ns, 'doomed'));
  await api.create(configMap(ns, 'bare', {}, { a: 'x', b: 'y' }));
  await api.create(configMap(ns, 'old', { labels: { 'helm.sh/chart': 'shop-1.0.0' } }));
  const plan = [
    { ...maps('bare'), chartVersion: '<2' },
    { ...maps('bare'), where: 'jsonpath={.data.*}=x' },
    { ...maps('bare', 'old'), chartVersion: '<2' },
  ].map((absent) => ({ when: { absent }, continueOnError: true, delete: maps('doomed') }));
  const certain = probe({ absent: { ...maps('bare'), chartVersion: '<2', where: 'jsonpath={.data.*}=z' } });

  const { report } = await runPlan(ns, [...plan, certain]);

  expect(report.steps.map(({ reason }) => reason)).toEqual(['unknown', 'unknown', 'when', undefined]);
  expect(await api.get(doomed)).toEqual(doomed);
});

test('a condition sees what the earlier steps leave, in a dry run too', async ({ ns }) => {
  const [, , kept] = await Promise.all(['a', 'b', 'c'].map((name) => api.create(configMap(ns, name))));
  const plan = [
    { delete: maps('a') },
    { when: { exists: maps('a') }, delete: maps('c') },
    { when: { exists: maps('a') }, fail: { message: 'a is still there' } },
    { patch: { ...maps('b'), set: { '/data/key': 'new' } } },
    { when: { absent: maps('a'), exists: { ...maps('b'), where: 'jsonpath={.data.key}=new' } }, delete: maps('b') },
  ];
  const result = expectExit(await runThoroughly(ns, plan), 0);
  expect(statuses(result)).toEqual(['succeeded', 'skipped', 'skipped', 'succeeded', 'succeeded']);
  expect([await api.get(configMap(ns, 'b')), await api.get(kept)]).toEqual([undefined, kept]);
});

test("conditions are judged again at the step's turn, after an earlier step's wait", async ({ ns }) => {
  const [gate, spared, doomed] = await Promise.all(
    ['gate', 'spared', 'doomed'].map((name) => api.create(configMap(ns, name))),
  );
  const plan = [
    { wait: { ...maps('gate'), for: 'absent' } },
    { when: { exists: maps('gate') }, fail: { message: 'the gate is shut' } },
    { when: { exists: maps('gate') }, delete: maps('spared') },
    { name: 'late', once: true, when: { absent: maps('gate') }, delete: maps('doomed') },
  ];
  const run = startChartsweep(runArgs(ns), { plan });
  await run.waitForLog(/^waiting for/);
  await api.remove(gate);

  expect(statuses(expectExit(await run.result, 0))).toEqual(['succeeded', 'skipped', 'skipped', 'succeeded']);
  expect([await api.get(spared), await api.get(doomed)]).toEqual([spared, undefined]);
});

test('a once step that is skipped by its conditions records nothing, and runs when they hold', async ({ ns }) => {
  const old = await api.create(configMap(ns, 'old'));
  const plan = [{ name: 'tidy', once: true, when: { exists: maps('new') }, delete: maps('old') }];

  expect(statuses(await runPlan(ns, plan))).toEqual(['skipped']);
  expect((await stateOf(ns)).map(({ metadata }) => metadata.name)).toEqual(['chartsweep-history']);
  await api.create(configMap(ns, 'new'));
  expect(statuses(await runPlan(ns, plan))).toEqual(['succeeded']);
  expect(await api.get(old)).toBeUndefined();
  expect((await historyOf(ns)).markers).toMatchObject([{ step: 'tidy' }]);
});

test('fail refuses the run in its own words before an earlier step writes', async ({ ns }) => {
  const web = await api.create(idle('web', { ns, replicas: 2 }));
  await api.create(configMap(ns, 'legacy'));
  const plan = [
    { wait: { resources: ['services'], names: ['late'], for: 'present' } },
    { scaleDown: { names: ['web'] } },
    { name: 'check', when: { exists: maps('legacy') }, fail: { message: 'Move "legacy" first:\n100% of {{ it }}.\n' } },
    probe({ exists: maps('missing') }),
  ];
  const proxy = await faultProxy();

  const result = expectExit(await runPlan(ns, plan, { kubeconfig: proxy.kubeconfig }), 3);

  expect(statuses(result)).toEqual(['not-run', 'not-run', 'refused', 'not-run']);
  expect(result.report.steps[2]).toMatchObject({ reason: 'fail', message: 'Move "legacy" first: 100% of {{ it }}.' });
  expect([objectWrites(proxy.writes()), await replicasOf(web)]).toEqual([[], 2]);
});

test('a condition that cannot be read is never taken as false, or as true', async ({ ns }) => {
  const old = await api.create(configMap(ns, 'old'));
  const step = { delete: maps('old') };
  const plan = [{ ...step, when: { absent: { resources: ['services'], names: ['new'] } } }];

  const { report } = expectExit(await runPlan(ns, plan, { kubeconfig: await leastPrivileged(ns, [step]) }), 3);
  expect(report.steps[0]).toMatchObject({ reason: 'forbidden', message: expect.stringContaining('services') });
  const proxy = await faultProxy({ hook: ({ path }) => (path.endsWith('/services/new') ? { status: 400 } : 'pass') });
  // Only the step's own API server gives this answer.
  expectExit(await runPlan(ns, [{ ...plan[0], kubeconfig: proxy.kubeconfig }]), 1);
  expect(await api.get(old)).toEqual(old);
});

test.for(HELM_MAJORS)('fromVersion goes by the last revision that Helm %i deployed', async (major, { ns }) => {
  const run = (...args) => helm(major)([...args, '-n', ns], { allowFailure: true });
  const chart = (version) => exampleChart('refuse-skipped-major', { version });
  const deploy = (version, ...args) => run('upgrade', '--install', 'app', chart(version), '--no-hooks', ...args);
  const plan = [{ ...probe({ fromVersion: '<1' }), events: ['pre-upgrade'] }];
  const judged = async (...args) => (await runPlan(ns, plan, { args: ['--release', 'app', ...args] })).report.steps[0];
  const seen = async (...args) => /chart version (\S+),|not been deployed/.exec((await judged(...args)).message)?.[0];

  expect(await judged()).toMatchObject({
    status: 'refused',
    message: expect.stringContaining('chartVersion: "<2.0.0"'),
  });
  expect(await judged('--revision', '1')).toMatchObject({ status: 'refused', reason: 'no-record' });
  const afterInstall = await runPlan(ns, [{ ...plan[0], events: ['failure'] }], {
    args: ['--release', 'app', '--revision', '1', '--event', 'failure'],
  });
  expect(statuses(afterInstall)).toEqual(['skipped']);
  await deploy('1.9.0-beta+7');
  expect(await seen('--revision', '1')).toBe('not been deployed');
  // The name is too long for the server, so revision 2 fails.
  expect((await deploy('2.0.0', '--set', `fullnameOverride=${'x'.repeat(300)}`)).code).not.toBe(0);
  expect(await seen()).toBe('chart version 1.9.0-beta,');
  // A rollback that fails marks the failed revision as superseded.
  const second = { apiVersion: 'v1', kind: 'Secret', namespace: ns, name: 'sh.helm.release.v1.app.v2' };
  await api.patch(second, { metadata: { labels: { status: 'superseded' } } });
  await deploy('2.1.0');
  expect(await seen('--revision', '3')).toBe('chart version 1.9.0-beta,');
  expect(await seen()).toBe('chart version 2.1.0,');

  expectExit(await chartsweep(['run', '-n', ns], { plan }), 2);

  // Argo CD and helmfile render every revision as the first, whose record says nothing of this upgrade.
  for (const [fieldManager, reason] of Object.entries({ 'argocd-controller': 'no-record', helm: 'stale-revision' })) {
    const spec = { suspend: true, template: { spec: podSpec({ pod: { restartPolicy: 'Never' } }) } };
    const job = { apiVersion: 'batch/v1', kind: 'Job', metadata: { namespace: ns, name: fieldManager }, spec };
    await api.create(job, { fieldManager });
    const hook = ['--revision', '1', '--event', 'pre-upgrade', '--job', fieldManager];
    expect(await judged(...hook)).toMatchObject({ status: 'refused', reason });
  }
});
