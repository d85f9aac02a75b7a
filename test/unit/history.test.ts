import { randomBytes } from 'node:crypto';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { itemsIn, layOut, packItems, totalOf, without } from '../../src/backup/packs.ts';
import { afterExpiry, withRoom } from '../../src/backup/space.ts';
import { SLOT_CHARACTERS, SLOTS_PER_RUN, unpackPart } from '../../src/state/backups.ts';
import { type RunEntry, trimmed, withEntry } from '../../src/state/history.ts';

interface Run {
  sizes: number[];
  made: 'nothing' | 'edits' | 'deletions';
  holds?: boolean;
  reportBytes?: number;
}

const anyRun = fc.record({
  sizes: fc.array(fc.constantFrom(900, 900, 200_000, 640_000, SLOT_CHARACTERS), { maxLength: SLOTS_PER_RUN }),
  made: fc.constantFrom('nothing', 'edits', 'deletions'),
  holds: fc.boolean(),
  reportBytes: fc.constantFrom(500, 500, 400_000),
});

function after(runs: RunEntry[], run: string, { sizes, made, holds, reportBytes = 0 }: Run): RunEntry[] {
  const blank = { run, plan: 'p', startedAt: new Date(0).toISOString(), status: 'unfinished', holds: [] };
  const { runs: started, layout } = withRoom(
    runs,
    blank,
    sizes.map((size) => ({ size })),
  );
  const ending = {
    status: 'succeeded',
    holds: holds ? [{ namespace: 'shop' }] : [],
    report: 'x'.repeat(reportBytes),
    editsOnly: made === 'edits',
    shares: made === 'nothing' ? [] : layout.map(({ slot, parts }) => ({ slot, size: totalOf(parts) })),
  };
  return trimmed(
    afterExpiry(
      withEntry(started, blank, (entry) => ({ ...entry, ...ending })),
      run,
      0,
    ),
  );
}

const backupsIn = (runs: RunEntry[]) => runs.filter((it) => it.shares?.length);
const idsOf = (runs: RunEntry[]) => backupsIn(runs).map(({ run }) => run);
const sharesIn = (runs: RunEntry[]) => runs.flatMap(({ shares = [] }) => shares);
const slotsIn = (runs: RunEntry[]) => new Set(sharesIn(runs).map(({ slot }) => slot));

test('whatever runs there are, the history stays bounded, no slot overflows, and edits expire before deletions', () => {
  const property = fc.property(fc.array(anyRun, { maxLength: 80, size: 'max' }), (sequence) => {
    let runs: RunEntry[] = [];
    for (const [index, run] of sequence.entries()) {
      const before = runs;
      runs = after(runs, `${index}`, run);
      for (const slot of slotsIn(runs))
        expect(totalOf(sharesIn(runs).filter((it) => it.slot === slot))).toBeLessThanOrEqual(SLOT_CHARACTERS);
      expect(runs.length - backupsIn(runs).length).toBeLessThanOrEqual(40);
      expect(runs.reduce((sum, { report = '' }) => sum + report.length, 0)).toBeLessThanOrEqual(900_000);
      const saved = run.made === 'nothing' ? [] : run.sizes.map((size) => ({ size }));
      expect([totalOf(sharesIn(runs.slice(-1))), runs.at(-1)?.report?.length]).toEqual([
        totalOf(saved),
        run.reportBytes,
      ]);

      const survivors = backupsIn(runs.slice(0, -1));
      const lost = backupsIn(before).filter((it) => !idsOf(survivors).includes(it.run));
      if (run.made === 'nothing' && slotsIn(before).size <= SLOTS_PER_RUN) expect(lost).toEqual([]);
      if (lost.some(({ editsOnly }) => !editsOnly))
        expect([run.made, survivors.filter(({ editsOnly }) => editsOnly)]).toEqual(['deletions', []]);
    }
  });
  fc.assert(property, { seed: 1, numRuns: 100 });
});

test('a thousand small backups are all kept, and large edits push out only edits', () => {
  let runs: RunEntry[] = [];
  for (let index = 0; index < 1000; index++) runs = after(runs, `${index}`, { sizes: [900], made: 'deletions' });
  const deletions = idsOf(runs);
  for (const run of ['a', 'b', 'c']) runs = after(runs, run, { sizes: Array(5).fill(1_200_000), made: 'edits' });

  expect(deletions).toHaveLength(1000);
  expect(idsOf(runs)).toEqual([...deletions, 'b', 'c']);
});

test('a small backup stays if a large one has to go anyway', () => {
  const large: Run = { sizes: Array(10).fill(900_000), made: 'deletions' };
  const runs = after(after(after([], 'small', { sizes: [900], made: 'deletions' }), 'large', large), 'again', large);
  expect(idsOf(runs)).toEqual(['small', 'again']);
});

test('more parts move none of the earlier ones, and too many have no layout', () => {
  const parts = fc.array(fc.nat(12).map((size) => ({ size: size * 100_000 })));
  const property = fc.property(parts, parts, (first, more) => {
    const sizes = (list: typeof first) => layOut(list)?.map((slot) => slot.map(({ size }) => size));
    const [before = [], grown] = [sizes(first), sizes([...first, ...more])];
    if (grown) expect(before.map((slot, at) => grown[at]?.slice(0, slot.length))).toEqual(before);
  });
  fc.assert(property, { seed: 1 });
  expect(layOut(Array(SLOTS_PER_RUN).fill({ size: 1_000_000 }))).toHaveLength(SLOTS_PER_RUN);
  expect(layOut(Array(SLOTS_PER_RUN + 1).fill({ size: 1_000_000 }))).toBeUndefined();
});

test('a backup that is split into parts keeps every item, in order', () => {
  const saved = Array.from({ length: 50 }, (_, index) => ({ index, text: `é${randomBytes(30_000).toString('hex')}` }));
  const items = saved.map((it) => ({ key: `${it.index}`, version: '1', text: JSON.stringify(it) }));
  const packs = packItems(items);
  expect(packs.length).toBeGreaterThan(1);
  expect(packs.flatMap(({ part }) => JSON.parse(unpackPart(part)))).toEqual(saved);
  expect(without(packs, new Set(['0', '30'])).flatMap(itemsIn)).toEqual(items.filter((_, at) => at !== 0 && at !== 30));
});
