// test/fixtures/state holds what an earlier build stored. Every later build must still open it.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'vitest';
import {
  api,
  chartsweep,
  deployment,
  expectExit,
  faultProxy,
  type Manifest,
  objectWrites,
  outcomes,
  projectRoot,
  runPlan,
  test,
} from '../support/index.ts';
import { backupSecret, configMap, historyOf, undo } from '../support/state.ts';
import { ENCODINGS, type Encoding, FIXTURE_NAMESPACE, ONCE_STEP } from '../support/state-fixtures.ts';

async function install(ns: string, encoding: Encoding, ...formats: string[]) {
  for (const format of formats) {
    const path = join(projectRoot, 'test/fixtures/state', `${format}-v1-${encoding}.json`);
    const stored: Manifest = JSON.parse(readFileSync(path, 'utf8'));
    expect(stored).toHaveProperty(encoding === 'plain' ? ['data', 'state.json'] : ['binaryData', 'state.json.gz']);
    await api.create({ ...stored, metadata: { ...stored.metadata, namespace: ns } });
  }
}

const runWithBackup = async (ns: string) => (await historyOf(ns)).runs.find((it) => it.backup === 'stored')?.run ?? '';

test.for(ENCODINGS)('Holds, %s', async (encoding, { ns }) => {
  await install(ns, encoding, 'holds');
  const { report } = expectExit(await chartsweep(['holds', '-n', ns, '-o', 'json']), 0);
  // The fixture's Deployment is not in this cluster.
  const hold = { kind: 'Deployment', name: 'web', replicas: 3, state: 'gone', holder: `${FIXTURE_NAMESPACE}/shop` };
  expect(report.holds).toContainEqual(expect.objectContaining(hold));
});

test.for(ENCODINGS)('FieldHolds, %s', async (encoding, { ns }) => {
  await install(ns, encoding, 'fieldholds');
  const { report } = expectExit(await chartsweep(['holds', '-n', ns, '-o', 'json']), 0);
  const fields = [{ pointer: '/spec/minReadySeconds', before: null, held: 5 }];
  expect(report.holds).toMatchObject([{ kind: 'Deployment', name: 'web', fields, state: 'gone' }]);
});

test.for(ENCODINGS)('Markers, %s, which also pins the key of `once: true`', async (encoding, { ns }) => {
  await install(ns, encoding, 'markers');
  const { report } = expectExit(await runPlan(ns, { name: 'shop', steps: [ONCE_STEP] }), 0);
  expect(report.steps[0]).toMatchObject({ status: 'skipped', reason: 'once' });
});

test("Markers of version 3, which name one of Helm's records", async ({ ns }) => {
  const stored: Manifest = JSON.parse(
    readFileSync(join(projectRoot, 'test/fixtures/state/markers-v3-plain.json'), 'utf8'),
  );
  await api.create({ ...stored, metadata: { ...stored.metadata, namespace: ns } });
  const { report } = expectExit(await runPlan(ns, { name: 'shop', steps: [ONCE_STEP] }), 0);
  expect(report.steps[0]).toMatchObject({ status: 'skipped', reason: 'once' });
});

test.for(ENCODINGS)('History with a report, %s', async (encoding, { ns }) => {
  await install(ns, encoding, 'history');
  const { report } = expectExit(await chartsweep(['history', await runWithBackup(ns), '-n', ns, '-o', 'json']), 0);
  expect(outcomes(report)).toMatchObject({ [`old-${encoding}`]: 'deleted/selected', edited: 'patched/selected' });
});

test.for(ENCODINGS)('Backup, %s', async (encoding, { ns }) => {
  await install(ns, encoding, 'history', 'backup');
  // A backup names the namespace of its objects.
  await api.apply({ apiVersion: 'v1', kind: 'Namespace', metadata: { name: FIXTURE_NAMESPACE } }, { keep: true });
  const old = configMap(FIXTURE_NAMESPACE, `old-${encoding}`);
  await api.remove(old);

  const { report } = expectExit(await undo(ns, await runWithBackup(ns)), 0);

  expect(outcomes(report)).toEqual({ [`old-${encoding}`]: 'restored/re-created', edited: 'absent/not-found' });
  expect(await api.get(old)).toMatchObject({ metadata: { labels: { app: 'shop' } }, data: { key: 'value' } });
});

const deleting = { delete: { resources: ['deployments.apps'], names: ['web'] } };

test.for([
  ['Holds', 'chartsweep-holds', { scaleDown: { names: ['web'] } }],
  ['FieldHolds', 'chartsweep-field-holds', { hold: { ...deleting.delete, set: { '/spec/minReadySeconds': 5 } } }],
  ['Markers', 'chartsweep-once', { name: 'tidy', once: true, ...deleting }],
  ['History', 'chartsweep-history', deleting],
  ['Backup', 'chartsweep-backup-0', deleting],
] as const)('%s of an unknown version is refused, and never overwritten', async ([kind, name, step], { ns }) => {
  await api.create(deployment(ns, 'web', { paused: true }));
  const data = { 'state.json': JSON.stringify({ kind, formatVersion: 99 }) };
  const newer = await api.create(
    kind === 'Backup' ? { ...backupSecret(ns), stringData: data } : configMap(ns, name, {}, data),
  );
  const proxy = await faultProxy();

  for (const args of [['--dry-run'], []]) {
    const { report } = expectExit(await runPlan(ns, [step], { args, kubeconfig: proxy.kubeconfig }), 3);
    expect(report.steps[0]?.message).toContain(`${name} has format version 99`);
  }

  expect(objectWrites(proxy.writes())).toEqual([]);
  expect(await api.get(newer)).toEqual(newer);
});
