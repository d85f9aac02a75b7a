// The fixtures have what the released programs made of these plans and steps.

import { expect, test } from 'vitest';
import { onceKeyOf } from '../../src/engine/task.ts';
import { parsePlan } from '../../src/plan/plan.ts';
import { actions } from '../../src/plan/schema.ts';
import { projectFile } from '../support/process.ts';

const fixture = (name: string) => JSON.parse(projectFile('test/fixtures', name));
const stepsOf = (plan: object) => parsePlan(Buffer.from(JSON.stringify(plan)), 'plan.yaml').steps;

test('the plans in the released manuals have the same steps, on all of the same events', () => {
  const plans = fixture('released-plans.json');
  expect(plans.length).toBeGreaterThan(30);
  for (const { plan, steps } of plans) {
    const now = stepsOf(plan).map(({ action, events = [] }) => ({ action, events }));
    const expected = steps.map(({ action, events }) => ({
      action,
      // A restore may have gained the events on which an upgrade has failed or the release has gone.
      events: action === 'restore' ? expect.arrayContaining(events) : events,
    }));
    expect(now, JSON.stringify(plan)).toEqual(expected);
  }
});

test('every form of every action has the once key that its stored markers hold', () => {
  const rows = fixture('once-keys.json');
  expect(rows.length).toBeGreaterThan(30);
  expect(Object.keys(actions).filter((action) => !rows.some(({ step }) => action in step))).toEqual([]);
  for (const { step, key } of rows)
    expect(onceKeyOf(stepsOf({ steps: [{ name: 'step', once: true, ...step }] })[0]), JSON.stringify(step)).toBe(key);
});

test("restart takes kubectl's names for its three types, and no other type", () => {
  const restart = (...resources) => stepsOf({ steps: [{ restart: { resources, all: true } }] })[0].spec.resources;
  expect(restart('deploy', 'StatefulSet', 'daemonsets.apps')).toEqual([
    'deployments.apps',
    'statefulsets.apps',
    'daemonsets.apps',
  ]);
  expect(() => restart('cm')).toThrow('resources[0]: must be one of deployments.apps');
});
