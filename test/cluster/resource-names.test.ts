import { expect } from 'vitest';
import {
  api,
  chartsweep,
  createCrd,
  deployment,
  eventually,
  expectExit,
  outcomes,
  runPlan,
  test,
  unique,
} from '../support/index.ts';

const remove = (resource: string) => [{ delete: { resources: [resource], all: true } }];

test('a group that begins like a version is a group', async ({ ns }) => {
  const { apiVersion, kind, resource } = await createCrd({ group: `v1.${unique('group')}.test` });
  await api.create({ apiVersion, kind, metadata: { namespace: ns, name: 'main' } });

  expect(outcomes(expectExit(await runPlan(ns, remove(resource)), 0).report)).toEqual({ main: 'deleted/selected' });
});

test('a real version in the name is refused, and does not pass as a type that is not installed', async ({ ns }) => {
  const { resource } = await createCrd();

  const { report } = expectExit(await runPlan(ns, remove(resource.replace('.', '.v1.'))), 3);

  expect(report.steps[0]).toMatchObject({
    reason: 'unknown-resource',
    message: expect.stringContaining(`Did you mean "${resource}"?`),
  });
});

test('a built-in type goes by any name that kubectl takes, and a once step is the same under each', async ({ ns }) => {
  const once = (...resources: string[]) => [{ name: 'old', once: true, delete: { resources, all: true } }];
  await api.create(deployment(ns, 'web', { paused: true }));

  expect(outcomes(expectExit(await runPlan(ns, once('deploy')), 0).report)).toEqual({ web: 'deleted/selected' });

  await api.create(deployment(ns, 'web', { paused: true }));
  for (const name of ['deployments.apps', 'deployments', 'Deployment', 'deployment.apps'])
    expect(expectExit(await runPlan(ns, once(name)), 0).report.steps[0].status, name).toBe('skipped');

  const twice = [{ delete: { resources: ['deploy', 'deployments.apps'], all: true } }];
  expect(expectExit(await runPlan(ns, twice), 0).report.steps[0].objects).toHaveLength(1);
});

test("a custom type's short names are looked up, and an ambiguous one is refused with the choices", async ({ ns }) => {
  const kind = `Gizmo${unique('x').slice(-8)}`;
  const [one, other] = await Promise.all([createCrd({ kind }), createCrd({ kind })]);
  const [plural, short] = [`${kind.toLowerCase()}s`, `g${unique('x').slice(-8)}`];
  await api.patch(one.definition, { spec: { names: { shortNames: [short] } } });
  const create = (name: string) => api.create({ apiVersion: one.apiVersion, kind, metadata: { namespace: ns, name } });
  await create('main');
  const when = { exists: { resources: [short], names: ['main'] } };

  // Discovery follows a CRD within moments.
  const { stderr } = await eventually(async () => {
    const result = expectExit(await runPlan(ns, [{ when, ...remove(plural)[0] }]), 2);
    expect(result.stderr).toContain('ambiguous');
    return result;
  });
  expect(stderr).toContain(`steps[0].delete.resources[0]: "${plural}" is ambiguous. Write one of: `);
  expect(stderr).toContain([one.resource, other.resource].sort().join(', '));

  const { report } = await eventually(async () => expectExit(await runPlan(ns, [{ when, ...remove(short)[0] }]), 0));
  expect(outcomes(report)).toEqual({ main: 'deleted/selected' });
  await create('second');
  const withGroup = one.resource.replace(plural, kind.toLowerCase());
  expect(outcomes(expectExit(await runPlan(ns, remove(withGroup)), 0).report)).toEqual({ second: 'deleted/selected' });

  expect(expectExit(await chartsweep(['rbac'], { plan: remove(short) }), 2).stderr).toContain('works only in');
});

test('a word that no type has is a mistake, and does not pass as a type that is not installed', async ({ ns }) => {
  expect(expectExit(await runPlan(ns, remove('deploymnets')), 2).stderr).toContain('Did you mean "deployments.apps"?');
  expect(expectExit(await runPlan(ns, remove('nosuchthings')), 2).stderr).toContain('is not a resource');
});
