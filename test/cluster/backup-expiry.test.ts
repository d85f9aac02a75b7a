// Backups expire by space or by age, and only for a run that has changed something.
import { randomBytes } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import pMap from 'p-map';
import { expect } from 'vitest';
import { api, expectExit, faultProxy, outcomes, projectRoot, runPlan, test } from '../support/index.ts';
import { configMap, editState, historyOf, leastPrivileged, stateOf, textOf, undo } from '../support/state.ts';

const resources = ['configmaps'];
const deleting = (...names) => [{ delete: { resources, names } }];
const backupsOf = async (ns) => (await historyOf(ns)).runs.map(({ backup }) => backup);
const namesOf = async (ns) => (await stateOf(ns)).map(({ kind, metadata }) => `${kind} ${metadata.name}`);

async function sweep(ns, name, options) {
  await api.create(configMap(ns, name, {}, { key: `content of ${name}` }));
  return expectExit(await runPlan(ns, deleting(name), options), 0).report.run;
}

/** Makes the stored runs this many days old, from the oldest on. */
const age = (ns, ...days) =>
  editState(configMap(ns, 'chartsweep-history'), ({ runs }) => {
    for (const [at, entry] of runs.entries())
      entry.startedAt = new Date(Date.now() - (days[at] ?? days.at(-1)) * 86_400_000).toISOString();
  });

test('a deletion can be undone after 13 runs that each set a label, and they all share one Secret', async ({ ns }) => {
  const run = await sweep(ns, 'old');
  await api.create(configMap(ns, 'labelled'));
  for (let index = 0; index < 13; index++)
    expectExit(await runPlan(ns, [{ setMetadata: { resources, names: ['labelled'], labels: { n: `${index}` } } }]), 0);

  expect(await backupsOf(ns)).toEqual(Array(14).fill('stored'));
  expect(await namesOf(ns)).toEqual(['ConfigMap chartsweep-history', 'Secret chartsweep-backup-0']);
  expect(outcomes((await undo(ns, run)).report)).toEqual({ old: 'restored/re-created' });
});

test('a large run whose deletions are all denied expires nothing, and leaves no copy', async ({ ns }) => {
  const binaryData = { key: randomBytes(880_000).toString('base64') };
  const create = (batch) =>
    pMap([0, 1, 2, 3, 4, 5, 6, 7, 8], (at) =>
      api.create({ ...configMap(ns, `${batch}-${at}`, { labels: { batch } }, {}), binaryData }),
    );
  const first = await sweep(ns, 'small');
  await Promise.all([create('allowed'), create('denied')]);
  expectExit(await runPlan(ns, [{ delete: { resources, selector: 'batch=allowed' } }]), 0);
  const before = await namesOf(ns);
  const proxy = await faultProxy({
    hook: ({ method, path }) => (method === 'DELETE' && path.includes('/denied-') ? { status: 403 } : 'pass'),
  });

  expectExit(await runPlan(ns, [{ delete: { resources, selector: 'batch=denied' } }], proxy), 3);

  expect(await backupsOf(ns)).toEqual(['stored', 'stored', 'none']);
  expect(await namesOf(ns)).toEqual(before);
  expect(outcomes((await undo(ns, first)).report)).toEqual({ small: 'restored/re-created' });
});

test('after 30 days the next run that changes something erases a backup, and spares its neighbour', async ({ ns }) => {
  const [old, recent] = [await sweep(ns, 'old'), await sweep(ns, 'recent')];
  await age(ns, 31, 29);
  expectExit(await runPlan(ns, deleting('absent')), 0);
  expect(await backupsOf(ns)).toEqual(['stored', 'stored', 'none']);

  await sweep(ns, 'new');

  expect(await backupsOf(ns)).toEqual(['expired', 'stored', 'none', 'stored']);
  expect(textOf(await stateOf(ns)).match(/content of \w+/g)).toEqual(['content of recent', 'content of new']);
  expect(expectExit(await undo(ns, old), 3).report.steps[0].reason).toBe('no-backup');
  expect(outcomes((await undo(ns, recent)).report)).toEqual({ recent: 'restored/re-created' });
});

test('what a run failed to erase is erased by the next', async ({ ns }) => {
  await api.create(configMap(ns, 'guarded', {}, { key: 'content of guarded' }));
  const proxy = await faultProxy({ hook: ({ method }) => (method === 'DELETE' ? { status: 400 } : 'pass') });
  const { report } = expectExit(await runPlan(ns, deleting('guarded'), proxy), 1);
  expect(report.warnings).toEqual([expect.stringContaining('chartsweep-backup-0')]);

  expectExit(await runPlan(ns, deleting('absent')), 0);

  expect(await namesOf(ns)).toEqual(['ConfigMap chartsweep-history']);
});

test('a backup in a ConfigMap serves beside new ones, and its ConfigMap goes when it expires', async ({ ns }) => {
  const fixture = (format) =>
    JSON.parse(readFileSync(join(projectRoot, 'test/fixtures/state', `${format}-v1-plain.json`), 'utf8'));
  const [history, backup] = [fixture('history'), fixture('backup')];
  // The history names no run for this one: its backup has expired already.
  const forgotten = { ...backup, metadata: { ...backup.metadata, name: 'chartsweep-backup-7' } };
  for (const it of [history, backup, forgotten])
    await api.create({ ...it, metadata: { ...it.metadata, namespace: ns } });
  await age(ns, 29);
  const { run } = (await historyOf(ns)).runs.find(({ backup }) => backup === 'stored');
  const kubeconfig = await leastPrivileged(ns, deleting('first', 'second'));

  await sweep(ns, 'first', { kubeconfig });

  const current = ['ConfigMap chartsweep-history', 'Secret chartsweep-backup-0'];
  expect(await namesOf(ns)).toEqual(['ConfigMap chartsweep-backup-0', ...current]);
  expect(outcomes((await undo(ns, run, ['--dry-run'])).report)).toHaveProperty('old-plain');

  await age(ns, 31);
  await sweep(ns, 'second', { kubeconfig });

  expect(await namesOf(ns)).toEqual(current);
  expect((await historyOf(ns)).runs.find((it) => it.run === run).backup).toBe('expired');
});
