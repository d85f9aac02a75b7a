import { expect } from 'vitest';
import { app, HELM_MAJORS, idle } from '../support/app.ts';
import { confirming } from '../support/confirming.ts';
import {
  api,
  chartsweep,
  createService,
  eventually,
  expectExit,
  faultProxy,
  type Manifest,
  namespace,
  objectWrites,
  outcomes,
  runArgs,
  runPlan,
  runThoroughly,
  secondApiServer,
  serviceAccountKubeconfig,
  setEndpoint,
  startChartsweep,
  test,
  unique,
  webhookConfiguration,
} from '../support/index.ts';

const exists = async (object: Manifest) => (await api.get(object)) !== undefined;
const sweep = (spec: object, step: object = {}) => [
  { deleteWebhookConfigurations: { settle: '0s', ...spec }, ...step },
];
const calling = (ns: string, options = {}, type: 'mutating' | 'validating' = 'validating') =>
  webhookConfiguration(type, unique('hook'), { service: { namespace: ns, name: 'hooks' }, ...options });
const nameOf = (object: Manifest) => object.metadata.name as string;

test('the old configurations go when their replacements call the same healthy Service', async ({ ns }) => {
  await createService(ns, 'hooks');
  const [oldMutating, newMutating] = [calling(ns, {}, 'mutating'), calling(ns, {}, 'mutating')];
  const [oldValidating, newValidating, bystander] = [calling(ns), calling(ns), calling(ns)];
  const all = [oldMutating, oldValidating, newMutating, newValidating, bystander];
  for (const object of all) await api.create(object);

  const renamed = { [nameOf(oldMutating)]: nameOf(newMutating), [nameOf(oldValidating)]: nameOf(newValidating) };
  const { report } = expectExit(await runThoroughly(ns, sweep({ renamed })), 0);

  expect(outcomes(report)).toEqual({
    [nameOf(oldMutating)]: 'deleted/renamed',
    [nameOf(oldValidating)]: 'deleted/renamed',
  });
  expect(await Promise.all(all.map(exists))).toEqual([false, false, true, true, true]);
});

test.for([
  ['is missing', undefined, true, 'does not exist'],
  ['has no CA bundle', { caBundle: false }, true, 'has no CA bundle'],
  ['has no ready endpoint', {}, false, 'has no ready endpoint'],
] as const)('the old one stays and the step fails when the replacement %s', async ([, options, ready, why], { ns }) => {
  await createService(ns, 'hooks', { ready });
  const [old, replacement] = [await api.create(calling(ns)), calling(ns, options)];
  if (options) await api.create(replacement);
  const plan = sweep({ renamed: { [nameOf(old)]: nameOf(replacement) } }, { timeout: '1s' });

  const { report, logs } = expectExit(await runPlan(ns, plan), 1);

  expect(outcomes(report)).toEqual({ [nameOf(old)]: 'failed/replacement-not-ready' });
  expect(report.steps[0].message).toContain(why);
  expect(logs.some(({ msg }) => msg.includes(why))).toBe(true);
  expect(await exists(old)).toBe(true);
});

test('the old one goes as soon as its replacement starts to work', async ({ ns }) => {
  await createService(ns, 'hooks', { ready: false });
  const [old, replacement] = [await api.create(calling(ns)), await api.create(calling(ns))];
  const job = startChartsweep(runArgs(ns), { plan: sweep({ renamed: { [nameOf(old)]: nameOf(replacement) } }) });
  await job.waitForLog('has no ready endpoint');
  expect(await exists(old)).toBe(true);

  await setEndpoint(ns, 'hooks', true);

  expect(outcomes(expectExit(await job.result, 0).report)).toEqual({ [nameOf(old)]: 'deleted/renamed' });
});

test('a configuration of another product is kept, and the report says whose it is', async ({ ns }) => {
  const helmMarks = (name: string, home: string) => ({
    annotations: { 'meta.helm.sh/release-name': name, 'meta.helm.sh/release-namespace': home },
  });
  const elsewhere = await api.create(calling('other-product'));
  const otherRelease = await api.create(calling(ns, helmMarks('seaweed', ns)), { fieldManager: 'helm' });
  const namesake = await api.create(calling(ns, helmMarks('shop', 'staging')), { fieldManager: 'helm' });
  const copiedMarks = await api.create(calling('other-product', helmMarks('shop', ns)));
  const all = [elsewhere, otherRelease, namesake, copiedMarks];
  const renamed = Object.fromEntries(all.map((object) => [nameOf(object), 'not-there']));

  const { report, writes } = await runThoroughly(ns, sweep({ renamed }), { args: ['--release', 'shop'] });

  expect([report.status, writes]).toEqual(['succeeded', []]);
  expect(Object.values(outcomes(report))).toEqual(all.map(() => 'kept/foreign'));
  const messages = report.steps[0].objects.map(({ message }) => message).join('\n');
  for (const owner of ['other-product/hooks', `release ${ns}/seaweed`, 'release staging/shop'])
    expect(messages).toContain(owner);
  expect(report.steps[0].warnings).toEqual([expect.stringContaining('foreign')]);
});

test('each kind of proof makes a configuration ours, and "allow" does without', async ({ ns }) => {
  const make = (options: object) => api.create(webhookConfiguration('validating', unique('hook'), options));
  const byDnsName = await make({ url: `https://hooks.${ns}.svc:8443/validate` });
  const byService = await make({ service: { namespace: 'elsewhere', name: 'hooks' } });
  const byHost = await make({ url: 'https://hooks.example.test/validate' });
  const [byReplacement, replacement] = [
    await make({ url: 'https://b.example.test/1' }),
    await make({ url: 'https://b.example.test/2' }),
  ];
  const unproven = await make({ url: 'https://c.example.test' });

  const { report } = await runThoroughly(ns, [
    ...sweep({ names: [nameOf(byDnsName)] }),
    ...sweep({ names: [nameOf(byService)], backend: 'elsewhere/hooks' }),
    ...sweep({ names: [nameOf(byHost)], backend: 'hooks.example.test' }),
    ...sweep({ renamed: { [nameOf(byReplacement)]: nameOf(replacement) } }),
    ...sweep({ names: [nameOf(unproven)] }, { allow: ['foreign'] }),
  ]);

  expect(report.steps.map(({ objects }) => objects.map(({ outcome }) => outcome))).toEqual(Array(5).fill(['deleted']));
  expect(await exists(replacement)).toBe(true);
});

test('a configuration that is replaced between the read and the delete is judged again', async ({ ns }) => {
  const old = await api.create(calling(ns));
  const theirs = webhookConfiguration('validating', nameOf(old), {
    service: { namespace: 'other-product', name: 'hooks' },
  });
  const proxy = await faultProxy({
    async hook({ method }) {
      if (method !== 'DELETE') return;
      await api.remove(old);
      await api.create(theirs);
    },
  });

  const { report } = expectExit(
    await runPlan(ns, sweep({ names: [nameOf(old)] }), { kubeconfig: proxy.kubeconfig }),
    0,
  );

  expect(outcomes(report)).toEqual({ [nameOf(old)]: 'kept/foreign' });
  expect(
    proxy.requests
      .filter(({ method, path }) => method === 'DELETE' && !path.includes('/secrets/'))
      .map(({ status }) => status),
  ).toEqual([409]);
  expect(await exists(theirs)).toBe(true);
});

test("a name outranks an ownerReference and Helm's keep mark, a selector does not, and nothing outranks ours", async ({
  ns,
}) => {
  const { metadata } = (await api.get({ apiVersion: 'v1', kind: 'Namespace', name: ns })) as Manifest;
  const ownerReferences = [{ apiVersion: 'v1', kind: 'Namespace', name: ns, uid: metadata.uid, controller: true }];
  const annotations = { 'helm.sh/resource-policy': 'keep' };
  const owned = await api.create(calling(ns, { ownerReferences }));
  const marked = await api.create(calling(ns, { annotations }));
  const ourMark = await api.create(calling(ns, { annotations: { 'chartsweep/keep': 'true' } }));
  const markedSelected = await api.create(calling(ns, { annotations, labels: { legacy: ns } }));
  const selected = await api.create(calling(ns, { labels: { legacy: ns } }));
  const otherType = await api.create(calling(ns, { labels: { legacy: ns } }, 'mutating'));

  const plan = [
    ...sweep({ names: [owned, marked, ourMark].map(nameOf) }),
    ...sweep({ selector: { legacy: ns }, type: 'validating' }),
  ];
  const { report } = expectExit(await runThoroughly(ns, plan), 0);

  expect(outcomes(report)).toEqual({
    [nameOf(owned)]: 'deleted/selected',
    [nameOf(marked)]: 'deleted/selected',
    [nameOf(ourMark)]: 'kept/keep',
    [nameOf(markedSelected)]: 'kept/keep',
    [nameOf(selected)]: 'deleted/selected',
  });
  expect(await exists(otherType)).toBe(true);
});

test.for(HELM_MAJORS)(
  'a run from outside removes a dead webhook that blocks Helm %i, and its own backup',
  async (major, { ns }) => {
    const shop = app(major, ns);
    await shop.deploy([idle('api')]);
    const rules = [
      {
        apiGroups: [''],
        apiVersions: ['v1'],
        operations: ['CREATE', 'UPDATE'],
        resources: ['pods', 'secrets', 'configmaps'],
      },
    ];
    const webhook = {
      rules,
      failurePolicy: 'Fail',
      namespaceSelector: { matchLabels: { 'kubernetes.io/metadata.name': ns } },
    };
    const dead = await api.create(calling(ns, { webhook }));
    const probe = () =>
      api.create({ apiVersion: 'v1', kind: 'ConfigMap', metadata: { namespace: ns, name: unique('probe') } }).then(
        () => 'open',
        () => 'blocked',
      );
    await eventually(async () => expect(await probe()).toBe('blocked'));
    expect((await shop.deploy([idle('api')], { allowFailure: true })).stderr).toContain('failed calling webhook');

    const { report, logs } = expectExit(await runPlan(ns, sweep({ names: [nameOf(dead)], settle: '1s' })), 0);

    expect(outcomes(report)).toEqual({ [nameOf(dead)]: 'deleted/selected' });
    expect(logs.find(({ msg }) => msg === 'backup')?.backup).toMatchObject({ deleted: { webhooks: [{ rules }] } });
    await shop.deploy([idle('api', { replicas: 2 })]);
    expect(await shop.status()).toBe('deployed');
    // The backup was stored once the way was clear.
    const undo = await chartsweep(['undo', report.run, '--dry-run', '-n', ns, '-o', 'json']);
    expect(outcomes(undo.report)).toEqual({ [nameOf(dead)]: 'restored/re-created' });
  },
);

test('a re-created configuration fails the step, and passes once its controller is scaled down first', async ({
  ns,
}) => {
  const controller = await api.create(idle('controller', { ns }));
  const configuration = calling(ns);
  await api.create(configuration);
  const proxy = await faultProxy({
    async hook({ method, path }, forward) {
      if (method !== 'DELETE' || !path.includes('webhook')) return;
      await forward();
      if ((await api.get(controller))?.spec?.replicas)
        await api.create(configuration, { fieldManager: 'policy-controller' });
    },
  });
  const plan = sweep({ names: [nameOf(configuration)], settle: '200ms' });

  const fight = expectExit(await runPlan(ns, plan, { kubeconfig: proxy.kubeconfig }), 1);
  expect(outcomes(fight.report)).toEqual({ [nameOf(configuration)]: 'failed/re-created' });
  expect(fight.report.steps[0].message).toContain('"policy-controller"');
  expect(objectWrites(proxy.writes())).toHaveLength(1);

  expectExit(
    await runPlan(ns, [{ scaleDown: { names: ['controller'] } }, ...plan], { kubeconfig: proxy.kubeconfig }),
    0,
  );
  expect(await exists(configuration)).toBe(false);
});

test('a controller that takes a while to re-create it is seen too, after settle', async ({ ns }) => {
  const configuration = calling(ns);
  await api.create(configuration);
  let dueAt = Number.POSITIVE_INFINITY;
  const proxy = await faultProxy({
    async hook({ method }) {
      // The controller acts ahead of the first request that comes a second or more after the deletion.
      if (performance.now() >= dueAt) await api.apply(configuration, { fieldManager: 'slow-controller' });
      if (method === 'DELETE') dueAt = performance.now() + 1000;
    },
  });

  const { report } = expectExit(await runPlan(ns, sweep({ names: [nameOf(configuration)], settle: '2s' }), proxy), 1);

  expect(outcomes(report)).toEqual({ [nameOf(configuration)]: 'failed/re-created' });
  expect(report.steps[0].message).toContain('"slow-controller"');
});

test('a 404 is success, and needs no wait for a replacement or to settle', async ({ ns }) => {
  const old = unique('hook');
  const { report, writes } = await runThoroughly(ns, sweep({ renamed: { [old]: 'not-there' }, settle: '1h' }));
  expect([report.status, outcomes(report), writes]).toEqual(['succeeded', { [old]: 'absent/not-found' }, []]);
});

test('a 403 is refused before any write, naming the verb and the resource', async ({ ns }) => {
  const old = await api.create(calling(ns));
  const proxy = await faultProxy({ kubeconfig: await serviceAccountKubeconfig(ns, 'nobody') });

  const { report } = expectExit(
    await runPlan(ns, sweep({ names: [nameOf(old)], type: 'validating' }), { kubeconfig: proxy.kubeconfig }),
    3,
  );

  expect(report.steps[0]).toMatchObject({ status: 'refused', reason: 'forbidden' });
  expect(report.steps[0].message).toContain(
    `delete validatingwebhookconfigurations.admissionregistration.k8s.io "${nameOf(old)}"`,
  );
  expect([proxy.writes(), await exists(old)]).toEqual([[], true]);
});

test.for([
  [403, 3, 'refused/forbidden', 1],
  [500, 1, 'failed/error', 6],
] as const)('a %i on the deletion itself is never success', async ([status, code, outcome, attempts], { ns }) => {
  const old = await api.create(calling(ns));
  const proxy = await faultProxy({ hook: ({ method }) => (method === 'DELETE' ? { status } : 'pass') });

  const { report } = expectExit(
    await runPlan(ns, sweep({ names: [nameOf(old)] }), { kubeconfig: proxy.kubeconfig }),
    code,
  );

  expect(outcomes(report)).toEqual({ [nameOf(old)]: outcome });
  expect(report.steps[0].message).toContain('delete validatingwebhookconfigurations');
  expect(objectWrites(proxy.writes())).toHaveLength(attempts);
  expect(await exists(old)).toBe(true);
});

test("a step's kubeconfig reaches a second API server, and the state stays in the first", async () => {
  const [ns, second] = await Promise.all([namespace(), secondApiServer()]);
  const url = `https://webhook.${ns}.svc:443/mutate`;
  const old = await second.api.create(webhookConfiguration('mutating', unique('old'), { url }));
  const replacement = await second.api.create(webhookConfiguration('mutating', 'new', { url }));
  const sameNameAtHome = await api.create(webhookConfiguration('mutating', nameOf(old), { url }));

  const plan = sweep({ renamed: { [nameOf(old)]: 'new' } }, { kubeconfig: second.kubeconfig });
  const { report } = expectExit(await runThoroughly(ns, plan), 0);

  expect(outcomes(report)).toEqual({ [nameOf(old)]: 'deleted/renamed' });
  expect([await second.api.get(old), await exists(sameNameAtHome)]).toEqual([undefined, true]);
  expect(await second.api.get(replacement)).toBeDefined();
  expect(
    await second.api.list('v1', 'ConfigMap', { labelSelector: 'app.kubernetes.io/managed-by=chartsweep' }),
  ).toEqual([]);
  expectExit(await confirming(['undo', report.run, '-n', ns, '--step-kubeconfig', second.kubeconfig]), 0);
  expect((await second.api.get(old))?.webhooks).toEqual(old.webhooks);
});
