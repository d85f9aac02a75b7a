import fc from 'fast-check';
import { dump } from 'js-yaml';
import { expect, test } from 'vitest';
import { PlanError, parsePlan } from '../../src/plan/plan.ts';

const seeded = { seed: 20_240_611, numRuns: 300 };

const name = fc.oneof(fc.stringMatching(/^[a-z0-9]{1,8}$/), fc.constantFrom('yes', 'null', '1.10', '010', '1e3', 'n'));
const names = fc.array(name, { minLength: 1, maxLength: 3 });
const annotations = fc.dictionary(name, fc.option(fc.string({ unit: 'grapheme' })), { minKeys: 1 });
const step = fc.oneof(
  fc.record({ scaleDown: fc.record({ names }) }),
  fc.record({ restore: fc.record({ wait: fc.boolean() }) }),
  fc.record({ prune: fc.record({ wanted: names, maxDeletes: fc.nat() }) }),
  fc.record({ setMetadata: fc.record({ resources: fc.constant(['configmaps']), names, annotations }) }),
);
const plan = fc.record({ name, steps: fc.array(step, { minLength: 1, maxLength: 4 }) });

function expectPlanOrExplanation(bytes: Uint8Array): void {
  try {
    expect(parsePlan(bytes, 'plan').steps).toBeInstanceOf(Array);
  } catch (error) {
    expect(error).toBeInstanceOf(PlanError);
    expect((error as PlanError).problems[0]).toMatch(/^plan(:\d+:\d+)?: ./s);
  }
}

test('a plan is read back exactly, whatever its style, line ends and encoding', () => {
  const write = fc.constantFrom<(value: object) => string>(JSON.stringify, dump, (it) => dump(it, { flowLevel: 1 }));
  const saving = fc.tuple(write, fc.constantFrom('\n', '\r\n'), fc.constantFrom('utf8', 'utf16le' as const));
  fc.assert(
    fc.property(plan, saving, (written, [toText, lineEnd, encoding]) => {
      const read = parsePlan(Buffer.from(`\ufeff${toText(written).replaceAll('\n', lineEnd)}`, encoding), 'plan');
      expect({ name: read.name, steps: read.steps.map(({ action, spec }) => ({ [action]: spec })) }).toEqual(written);
    }),
    seeded,
  );
});

test('a damaged plan is read or explained, and never crashes the reader', () => {
  const scrap = fc.constantFrom(...'[]{}:,-?&*!|>"\'#%\n\t\0', '<<: ', '*a', '&a ', '!!binary ', '? ', '---\n', '');
  const edits = fc.array(fc.tuple(fc.nat(), fc.nat(6), scrap), { minLength: 1, maxLength: 3 });
  fc.assert(
    fc.property(plan, edits, (written, all) => {
      let text = dump(written);
      for (const [at, cut, added] of all) {
        text = text.slice(0, at % text.length) + added + text.slice((at % text.length) + cut);
      }
      expectPlanOrExplanation(Buffer.from(text));
    }),
    { ...seeded, numRuns: 1500 },
  );
  fc.assert(fc.property(fc.uint8Array(), expectPlanOrExplanation), seeded);
});

test('any value in any field is read or explained', () => {
  const actions = [
    'deleteWebhookConfigurations',
    'scaleDown',
    'restore',
    'prune',
    'unstick',
    'recreate',
    'delete',
    'wait',
    'setMetadata',
  ];
  const fields = ['names', 'selector', 'resources', 'renamed', 'owner', 'wanted', 'for', 'labels', 'all', 'settle'];
  const value = fc.oneof(fc.jsonValue({ maxDepth: 2 }), names);
  const map = (keys: string[], content: fc.Arbitrary<unknown>) =>
    fc.dictionary(fc.constantFrom(...keys), content, { maxKeys: 3 });
  const anyStep = map([...actions, 'name', 'once', 'events', 'allow', 'timeout'], fc.oneof(value, map(fields, value)));
  fc.assert(
    fc.property(anyStep, (it) => expectPlanOrExplanation(Buffer.from(JSON.stringify({ steps: [it] })))),
    { ...seeded, numRuns: 1500 },
  );
});
