// Objects that a deployed revision has, and the cluster does not.
import { expect } from 'vitest';
import { app, deploymentsIn, FAILING_HOOK, HELM_MAJORS, idle } from '../support/app.ts';
import { api, chartsweep, createCrd, eventually, expectExit, podSpec, runPlan, test } from '../support/index.ts';

async function missingIn(ns: string) {
  const { stdout } = expectExit(await chartsweep(['scan', '-n', ns, '-o', 'json']), 0);
  return JSON.parse(stdout).findings.filter(({ reason }) => reason === 'missing');
}

test('a Deployment that a step deleted before the upgrade failed is missing, and the command brings it back', async ({
  ns,
}) => {
  const shop = app(3, ns);
  await shop.deploy([idle('web'), idle('api')]);
  expect(await missingIn(ns)).toEqual([]);

  const { report } = expectExit(await runPlan(ns, [{ delete: { resources: ['deploy'], names: ['web'] } }]), 0);
  const hook = { ...FAILING_HOOK, metadata: { name: 'Not_Valid', annotations: { 'helm.sh/hook': 'pre-upgrade' } } };
  await shop.deploy([idle('web-v2'), idle('api'), hook], { allowFailure: true });

  const findings = await missingIn(ns);
  expect(findings).toMatchObject([
    {
      kind: 'Deployment',
      namespace: ns,
      name: 'web',
      planned: false,
      command: `chartsweep undo ${report.run} -n ${ns}`,
    },
  ]);
  expect(findings[0].message).toContain('revision 2 is failed');
  expectExit(await chartsweep([...findings[0].command.split(' ').slice(1), '--no-wait']), 0);
  expect(await missingIn(ns)).toEqual([]);

  // The failed revision lacks this one too, but Helm never got as far as deleting it.
  await shop.deploy([idle('web'), hook], { allowFailure: true });
  await api.remove(idle('api', { ns }));
  expect(await missingIn(ns)).toMatchObject([{ name: 'api' }]);
});

test.for(HELM_MAJORS)(
  'Helm %i brings back what somebody else deleted, and what goes by itself is no finding',
  async (major, { ns }) => {
    const shop = app(major, ns);
    const template = { spec: { ...podSpec(), restartPolicy: 'Never' } };
    const job = {
      apiVersion: 'batch/v1',
      kind: 'Job',
      metadata: { name: 'seed' },
      spec: { ttlSecondsAfterFinished: 0, suspend: true, template },
    };
    await shop.deploy([idle('web'), idle('api'), job]);
    await api.remove({ apiVersion: 'batch/v1', kind: 'Job', namespace: ns, name: 'seed' });
    await api.remove({ apiVersion: 'apps/v1', kind: 'Deployment', namespace: ns, name: 'web' });
    // An object that has lost Helm's marks is still there.
    await api.patch(idle('api', { ns }), { metadata: { annotations: null } });

    const findings = await missingIn(ns);
    expect(findings).toMatchObject([{ name: 'web', command: `helm rollback shop 1 -n ${ns}` }]);
    await shop.run(findings[0].command.split(' ').slice(1, -2));
    expect(await deploymentsIn(ns)).toEqual(['api', 'web']);
  },
);

test('an object whose CRD is gone is missing, and nothing is while Helm is at work', async ({ ns }) => {
  const { apiVersion, kind, definition } = await createCrd();
  await app(4, ns).deploy([{ apiVersion, kind, metadata: { name: 'main' } }]);
  await api.remove(definition);

  await eventually(async () =>
    expect(await missingIn(ns)).toMatchObject([
      { kind, name: 'main', next: expect.stringContaining('install that first') },
    ]),
  );

  const record = await api.get({ apiVersion: 'v1', kind: 'Secret', namespace: ns, name: 'sh.helm.release.v1.shop.v1' });
  const labels = { ...record.metadata.labels, version: '2', status: 'pending-upgrade' };
  await api.create({ ...record, metadata: { namespace: ns, name: 'sh.helm.release.v1.shop.v2', labels } });
  expect(await missingIn(ns)).toEqual([]);
});
