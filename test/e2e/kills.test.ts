import { describe, expect } from 'vitest';
import { test } from '../support/index.ts';
import { createScene } from '../support/scene.ts';
import { commandsIn, HISTORY, sweep } from '../support/strikes.ts';
import { WRITE_KINDS, type WriteKind } from '../support/write-kinds.ts';

test('one plan with every kind of write makes the writes that the sweeps cover, and so does its undo', async ({
  ns,
}) => {
  const kinds: WriteKind[] = Object.values(WRITE_KINDS);
  const scene = await createScene(ns, kinds);
  const { run, undo } = await commandsIn(scene);

  const done = await run();
  expect(done.writes).toEqual(kinds.flatMap((kind) => kind.run.writes).sort());
  expect(scene.changesIn(done.report)).toEqual(kinds.flatMap((kind) => kind.run.report));
  await scene.expectDone();

  const undone = await undo(done);
  expect(undone.writes).toEqual(kinds.flatMap((kind) => kind.undo.writes).sort());
  expect(scene.changesIn(undone.report).sort()).toEqual(kinds.flatMap((kind) => kind.undo.report).sort());
  await scene.expectAsBefore();
});

describe.for<[string, WriteKind]>(Object.entries(WRITE_KINDS))(
  '%s',
  { concurrent: true, timeout: 600_000 },
  ([, kind]) => {
    test('killed after any write, a rerun finishes and undo reverses both', async ({ ns }) => {
      const scene = await createScene(ns, [kind]);
      const { run, undo } = await commandsIn(scene);
      const covered = await sweep(scene, async (striker) => {
        const killed = await run(striker);
        if (!killed.signal) return;
        const rerun = await run();
        await scene.expectDone();
        for (const result of [rerun, killed]) if (result.undoable) await undo(result);
        await scene.expectAsBefore();
      });
      expect(covered).toEqual(kind.run.writes.toSorted());
    });

    // A write to the history changes nothing that there is to bring back, and the sweep above undoes such runs.
    test('killed after any change, restore and undo bring everything back', async ({ ns }) => {
      const scene = await createScene(ns, [kind]);
      const { run, undo, restoreAll } = await commandsIn(scene);
      const covered = await sweep(
        scene,
        async (striker) => {
          const killed = await run(striker);
          if (!killed.signal) return;
          if (kind.holds) {
            await restoreAll();
            await scene.expectAsBefore();
          }
          if (killed.undoable) await undo(killed);
          await scene.expectAsBefore();
        },
        HISTORY,
      );
      expect(covered).toEqual(kind.run.writes.toSorted());
    });

    test('an undo that is killed after any write can be run again', async ({ ns }) => {
      const scene = await createScene(ns, [kind]);
      const { run, undo } = await commandsIn(scene);
      const covered = await sweep(scene, async (striker) => {
        const done = await run();
        if ((await undo(done, striker)).signal) await undo(done);
        await scene.expectAsBefore();
      });
      expect(covered).toEqual(kind.undo.writes.toSorted());
    });
  },
);
