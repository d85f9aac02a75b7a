import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { parsePlan } from '../../src/plan/plan.ts';
import { WRITES } from '../support/every-write.ts';
import { projectRoot } from '../support/process.ts';

const page = (name: string) => readFileSync(join(projectRoot, 'docs', name), 'utf8');

test('the guarantees state the kill points that are tested', () => {
  const { run, undo } = WRITES;
  expect(page('guarantees.md')).toContain(
    `**${run + undo} kill points**: the ${run} writes of the run and the ${undo} writes of its \`undo\``,
  );
});

test('the plan reference shows a valid plan, and the real messages for an invalid one', () => {
  const blocks = [...page('plan.md').matchAll(/```\w+\n(?:\$ .*\n)?([^`]*)\n```/g)];
  const [valid = '', invalid = '', messages] = blocks.map(([, text]) => text);
  expect(parsePlan(Buffer.from(valid), 'plan.yaml', { needsEvents: true }).steps).toHaveLength(6);
  expect(() => parsePlan(Buffer.from(invalid), 'plan.yaml')).toThrow(expect.objectContaining({ message: messages }));
});
