import { expect } from 'vitest';
import { everyWrite, points, WRITES } from '../support/every-write.ts';
import { test } from '../support/index.ts';

test('the sweeps cover every write of the plan and of its undo', async ({ ns }) => {
  const scene = await everyWrite(ns);
  const run = await scene.run();
  expect(run.writes, run.writes.join('\n')).toHaveLength(WRITES.run);
  await scene.expectDone();
  const undo = await scene.undo(run);
  expect(undo.writes, undo.writes.join('\n')).toHaveLength(WRITES.undo);
  await scene.expectAsBefore();
});

test.for(points(WRITES.run))('killed after write %i, a rerun finishes and undo reverses both', async (at, { ns }) => {
  const scene = await everyWrite(ns);
  const killed = await scene.run({ at, by: 'SIGKILL' });
  const rerun = await scene.run();
  await scene.expectDone();
  await scene.undo(rerun);
  await scene.undo(killed);
  await scene.expectAsBefore();
});

test.for(points(WRITES.run))('killed after write %i, restore and undo bring everything back', async (at, { ns }) => {
  const scene = await everyWrite(ns);
  const killed = await scene.run({ at, by: 'SIGKILL' });
  await scene.restoreAndExpectCounts();
  await scene.undo(killed);
  await scene.expectAsBefore();
});

test.for(points(WRITES.undo))('an undo that is killed after write %i can be run again', async (at, { ns }) => {
  const scene = await everyWrite(ns);
  const run = await scene.run();
  await scene.undo(run, { at, by: 'SIGKILL' });
  await scene.undo(run);
  await scene.expectAsBefore();
});
