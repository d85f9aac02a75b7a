// What a released program has stored opens whole, and `undo`, `restore` and `once` work on it.
import { describe, expect } from 'vitest';
import { counts } from '../support/app.ts';
import {
  api,
  chartsweep,
  expectExit,
  installKeda,
  type KubeObject,
  namespace,
  outcomes,
  runPlan,
  test,
} from '../support/index.ts';
import { type Recording, releasesWith, replay } from '../support/recordings.ts';
import { configMap, contentOf, historyOf } from '../support/state.ts';

const command = async (ns: string, ...args: string[]) =>
  expectExit(await chartsweep([...args, '-n', ns, '-o', 'json']), 0).report;

const on = async (ns: string, event: string, plan: object) =>
  expectExit(await runPlan(ns, plan, { args: ['--event', event] }), 0).report;

/** As an administrator does it, who has read the dry run. */
async function confirmed(ns: string, ...args: string[]) {
  const { digest } = await command(ns, ...args, '--dry-run');
  return command(ns, ...args, '--no-wait', ...(digest ? ['--confirm', String(digest)] : []));
}

function essenceOf(object: KubeObject | undefined) {
  // Kubernetes before 1.34 gives every template this null, and the recordings were made on 1.34.
  const text = JSON.stringify(contentOf(object) ?? {}, (key, value) =>
    key === 'creationTimestamp' && value === null ? undefined : value,
  );
  const { annotations, ...content } = JSON.parse(text);
  // The server counts a DaemonSet's templates here.
  return { ...content, annotations: { ...annotations, 'deprecated.daemonset.template.generation': undefined } };
}

async function expectLike(objects: KubeObject[]): Promise<void> {
  expect((await Promise.all(objects.map((it) => api.get(it)))).map(essenceOf)).toEqual(objects.map(essenceOf));
}

async function expectAsBefore({ before }: Recording, ...namespaces: string[]): Promise<void> {
  await expectLike(before);
  for (const ns of namespaces) expect((await command(ns, 'holds')).holds).toEqual([]);
}

const WAYS_BACK: [string, (ns: string, recording: Recording) => Promise<unknown>][] = [
  ["the plan's restore", (ns, { runs }) => on(ns, 'post-upgrade', runs[0].plan)],
  ['the restore command', (ns) => confirmed(ns, 'restore', '--all')],
  ['undo', (ns, { runs }) => confirmed(ns, 'undo', runs[0].run)],
  [
    'a retry and its restore',
    async (ns, { runs }) => [await on(ns, 'pre-upgrade', runs[0].plan), await on(ns, 'post-upgrade', runs[0].plan)],
  ],
];

const HOLDS = {
  counts: [
    { name: 'queue', replicas: 5, state: 'held' },
    { name: 'web', replicas: 3, state: 'held' },
  ],
  'half-released': [{ name: 'web', replicas: 3, state: 'releasing' }],
  fields: ['agent', 'nightly', 'settings'].map((name) => ({ name, state: 'held' })),
  'cluster-scoped-fields': [{ kind: 'ClusterRole', state: 'held' }],
  'half-released-fields': [{ name: 'settings', state: 'releasing' }],
};

describe.for(Object.entries(HOLDS))('holds: %s', ([scene, expected]) => {
  const cases = releasesWith(scene).flatMap((release) => WAYS_BACK.map((way) => [release, ...way] as const));
  test.for(cases)('those of %s are listed, and ended by %s', async ([release, , wayBack], { ns }) => {
    if (scene === 'counts') await installKeda();
    const recording = await replay(release, scene, ns);
    const holds = (await command(ns, 'holds')).holds as { name: string }[];
    expect(holds.toSorted((a, b) => a.name.localeCompare(b.name))).toMatchObject(expected);
    await wayBack(ns, recording);
    await expectAsBefore(recording, ns);
  });
});

test.for(releasesWith('two-holders'))('a hold of %s stays until its last holder has left', async (release, { ns }) => {
  const shared = await namespace();
  const recording = await replay(release, 'two-holders', ns, shared);
  const [first, second] = recording.runs;
  expect(outcomes(await on(ns, 'post-upgrade', first.plan))).toEqual({ server: 'kept/held' });
  expect(outcomes(await on(ns, 'post-upgrade', second.plan))).toEqual({ server: 'restored/released' });
  await expectAsBefore(recording, shared);
});

test.for(releasesWith('shared-server'))('a server that %s stopped starts with one user', async (release, { ns }) => {
  const shared = await namespace();
  const { runs } = await replay(release, 'shared-server', ns, shared);
  await on(ns, 'post-upgrade', runs[0].plan);
  expect([await counts(ns), await counts(shared)]).toEqual([{ a: 1, b: 0 }, { server: 3 }]);
});

test.for(releasesWith('provisional-marker'))('a restore makes the marker of %s final', async (release, { ns }) => {
  const recording = await replay(release, 'provisional-marker', ns);
  const [{ plan }] = recording.runs;
  await on(ns, 'post-upgrade', plan);
  expect((await on(ns, 'pre-upgrade', plan)).steps).toMatchObject([{ status: 'skipped', reason: 'once' }]);
  await expectAsBefore(recording, ns);
});

test.for(releasesWith('deletions'))('the report, marker and backup of %s all serve', async (release, { ns }) => {
  const recording = await replay(release, 'deletions', ns);
  const [{ plan, run }] = recording.runs;
  expect(await historyOf(ns)).toMatchObject({
    runs: [{ run, status: 'succeeded', backup: 'stored' }],
    markers: [{ plan: 'default', step: 'legacy', run }],
  });
  expect(outcomes(await command(ns, 'history', run))).toEqual({
    legacy: 'deleted/selected',
    edited: 'patched/selected',
    orphan: 'deleted/orphaned',
  });
  expect(expectExit(await runPlan(ns, plan), 0).report.steps[0]).toMatchObject({ status: 'skipped', reason: 'once' });
  await command(ns, 'undo', run, '--no-wait');
  await expectLike(recording.before);
  expect((await historyOf(ns)).markers).toEqual([]);
});

describe.for(['cluster-scoped', 'unfinished', 'patched', 'redefined'])('backups: %s', (scene) => {
  test.for(releasesWith(scene))('the run of %s is undone', async (release, { ns }) => {
    const recording = await replay(release, scene, ns);
    await expect(expectLike(recording.before)).rejects.toThrow();
    await confirmed(ns, 'undo', recording.runs[0].run);
    await expectLike(recording.before);
  });
});

test.for(releasesWith('four-backups'))('four backups of %s outlast newer runs', async (release, { ns }) => {
  const recording = await replay(release, 'four-backups', ns);
  const newer = await Promise.all(['a', 'b', 'c'].map((name) => api.create(configMap(ns, name))));
  const runs = recording.runs.map(({ run }) => run);
  for (const { metadata } of newer) {
    const plan = [{ delete: { resources: ['configmaps'], names: [metadata.name] } }];
    runs.push(expectExit(await runPlan(ns, plan), 0).report.run);
  }
  expect((await historyOf(ns)).runs).toMatchObject(runs.map((run) => ({ run, backup: 'stored' })));
  for (const run of runs) await command(ns, 'undo', run);
  await expectLike([...recording.before, ...newer]);
});
