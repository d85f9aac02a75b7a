import { expect, test } from 'vitest';
import { parsePlan } from '../../src/plan/plan.ts';
import { WRITES } from '../support/every-write.ts';
import { projectFile } from '../support/process.ts';

test('the guarantees state the kill points that are tested', () => {
  const { run, undo } = WRITES;
  expect(projectFile('docs/guarantees.md')).toContain(
    `**${run + undo} kill points**: the ${run} writes of the run and the ${undo} writes of its \`undo\``,
  );
});

test('the plan reference shows a valid plan, and the real messages for an invalid one', () => {
  const blocks = [...projectFile('docs/plan.md').matchAll(/```\w+\n(?:\$ .*\n)?([^`]*)\n```/g)];
  const [valid = '', invalid = '', messages] = blocks.map(([, text]) => text);
  expect(parsePlan(Buffer.from(valid), 'plan.yaml', { needsEvents: true }).steps).toHaveLength(6);
  expect(() => parsePlan(Buffer.from(invalid), 'plan.yaml')).toThrow(expect.objectContaining({ message: messages }));
});
