import { expect } from 'vitest';
import { test } from '../support/index.ts';
import { createScene } from '../support/scene.ts';
import { commandsIn, type Striker } from '../support/strikes.ts';
import { WRITE_KINDS, type WriteKind } from '../support/write-kinds.ts';

// A command outlives a lost answer, so one run of it can lose them all.
const everyAnswer: Striker = { by: 'losing the answer', strikes: () => true };

test.for<[string, WriteKind]>(Object.entries(WRITE_KINDS))(
  '%s: with the answer to every write lost, the run and its undo finish and report the truth',
  async ([, kind], { ns }) => {
    const scene = await createScene(ns, [kind]);
    const { run, undo } = await commandsIn(scene);

    const done = await run(everyAnswer);
    await scene.expectDone();
    expect(done.report.warnings).toBeUndefined();
    expect(done.writes).toEqual(kind.run.writes.toSorted());
    expect(scene.changesIn(done.report)).toEqual(kind.run.report);

    const undone = await undo(done, everyAnswer);
    await scene.expectAsBefore();
    expect(undone.writes).toEqual(kind.undo.writes.toSorted());
    expect(scene.changesIn(undone.report)).toEqual(kind.undo.report);
  },
);
