import { describe, expect } from 'vitest';
import { test } from '../support/index.ts';
import { recreationScene } from '../support/recreation.ts';
import { createScene } from '../support/scene.ts';
import { commandsIn, HISTORY, sweep } from '../support/strikes.ts';
import { RECREATION_WRITES, WRITE_KINDS, type WriteKind } from '../support/write-kinds.ts';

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

describe('recreate', { concurrent: true, timeout: 600_000 }, () => {
  test('killed after any write, the step on failure puts everything back', async ({ ns }) => {
    const scene = await recreationScene(ns);
    const { run } = await commandsIn(scene);
    const covered = await sweep(scene, async (striker) => {
      await run(striker, scene.on('pre-upgrade'));
      await run(undefined, scene.on('failure'));
      await scene.expectWhole(false);
    });
    expect(new Set(covered)).toEqual(RECREATION_WRITES.run);
  });

  test('killed after any change, a rerun lets the upgrade go through', async ({ ns }) => {
    const scene = await recreationScene(ns);
    const { run } = await commandsIn(scene);
    async function round(striker) {
      if ((await run(striker, scene.on('pre-upgrade'))).signal) await run(undefined, scene.on('pre-upgrade'));
      await scene.apply();
      await run(undefined, scene.on('post-upgrade'));
      await scene.expectWhole(true);
    }
    expect(new Set(await sweep(scene, round, HISTORY))).toEqual(RECREATION_WRITES.run);
  });

  test('a way back from pods that cannot start can be run again, after any change that it is killed at', async ({
    ns,
  }) => {
    const scene = await recreationScene(ns);
    const { run, undo } = await commandsIn(scene);
    async function round(striker) {
      const done = await run(undefined, scene.on('pre-upgrade'));
      await scene.apply({ broken: true });
      if ((await undo(done, striker)).signal) await undo(done);
      await scene.expectWhole(false);
    }
    expect(new Set(await sweep(scene, round, HISTORY))).toEqual(RECREATION_WRITES.undo);
  });
});
