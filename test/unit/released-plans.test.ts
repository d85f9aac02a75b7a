// The fixtures have what the released programs made of these plans and steps.
import { expect, test } from 'vitest';
import { onceKeyOf } from '../../src/engine/task.ts';
import { parsePlan } from '../../src/plan/plan.ts';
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
  for (const { step, key } of rows)
    expect(onceKeyOf(stepsOf({ steps: [{ name: 'step', once: true, ...step }] })[0]), JSON.stringify(step)).toBe(key);
});
