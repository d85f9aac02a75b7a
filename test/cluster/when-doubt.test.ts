import { expect } from 'vitest';
import { idle } from '../support/app.ts';
import { api, replicasOf, runPlan, test } from '../support/index.ts';
import { configMap } from '../support/state.ts';

test("a condition that cannot be decided takes the action's safe side", async ({ ns }) => {
  // It has no chart version, so it may or may not match.
  const web = await api.create(idle('web', { ns, replicas: 2 }));
  const maybe = { resources: ['deployments.apps'], names: ['web'], chartVersion: '<2' };
  const settings = await api.create(configMap(ns, 'settings'));
  const named = { resources: ['configmaps'], names: ['settings'] };
  const fail = { message: 'Upgrade to 2.0 first.' };
  async function ending(when: object, step: object) {
    const { code, report } = await runPlan(ns, [{ when, ...step }]);
    return [code, report.steps[0].status, report.steps[0].reason].join(' ').trim();
  }

  expect(await ending({ exists: maybe }, { fail })).toBe('3 refused unknown');
  expect(await ending({ exists: maybe }, { scaleDown: { names: ['web'] } })).toBe('3 refused unknown');
  expect(await ending({ exists: maybe }, { restore: {} })).toBe('3 refused unknown');
  expect(await ending({ exists: maybe }, { delete: named })).toBe('0 skipped when');
  const { report } = await runPlan(ns, [{ when: { exists: maybe }, delete: named }]);
  expect(report.steps[0].warnings).toEqual([expect.stringContaining(`match no chartVersion: Deployment ${ns}/web`)]);
  expect(await ending({ absent: maybe }, { delete: named })).toBe('3 refused unknown');
  for (const when of [{ exists: maybe }, { absent: maybe }])
    expect(await ending(when, { wait: { ...named, for: 'present' } })).toBe('0 succeeded');
  // The other condition settles it.
  expect(await ending({ exists: maybe, absent: named }, { fail })).toBe('0 skipped when');
  expect([await replicasOf(web), await api.get(settings)]).toEqual([2, settings]);
});
