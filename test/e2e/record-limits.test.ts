import { gzipSync } from 'node:zlib';
import { expect } from 'vitest';
import { base64 } from '../support/cluster/kubeconfig.ts';
import { api, deployment, expectExit, outcomes, runArgs, test } from '../support/index.ts';
import { MEMORY_LIMIT_MIB, measured } from '../support/peak-memory.ts';

const MIB = 1024 * 1024;

const object = (name: string, rest = '') => `---\nkind: Deployment\nmetadata:\n  name: ${name}\n${rest}`;
const objects = (count: number, rest?: string) =>
  Array.from({ length: count }, (_, index) => object(`o${index}`, rest)).join('');
const release = (manifest: string, config = '{}') =>
  `{"name":"app","config":${config},"manifest":${JSON.stringify(object('wanted') + manifest)}}`;

async function pruneAgainst(namespace: string, json: string) {
  const annotations = { 'meta.helm.sh/release-name': 'app', 'meta.helm.sh/release-namespace': namespace };
  const labels = { 'app.kubernetes.io/managed-by': 'Helm' };
  const made = (name: string) =>
    api.create(deployment(namespace, name, { paused: true, labels, annotations }), { fieldManager: 'helm' });
  const [wanted, orphan] = [await made('wanted'), await made('orphan')];
  await api.create({
    apiVersion: 'v1',
    kind: 'Secret',
    type: 'helm.sh/release.v1',
    metadata: {
      namespace,
      name: 'sh.helm.release.v1.app.v1',
      labels: { owner: 'helm', name: 'app', version: '1', status: 'deployed' },
    },
    data: { release: base64(gzipSync(json).toString('base64')) },
  });
  const result = await measured(runArgs(namespace, ['--release', 'app', '--revision', '1']), {
    plan: [{ prune: {} }],
  });
  expect(result.peakMiB).toBeLessThan(MEMORY_LIMIT_MIB);
  expect(await api.get(wanted)).toBeDefined();
  return { result, orphan: await api.get(orphan) };
}

test.for<[string, () => string]>([
  ['16 MiB', () => release(' '.repeat(100 * MIB))],
  ['3 MiB', () => release(object('big', `data:\n  a: ${'a'.repeat(5 * MIB)}\n`))],
  ['20000 objects', () => release(objects(100_000))],
  ['1000000 maps and lists', () => release('', `[${'{},'.repeat(5 * MIB)}{}]`)],
])('a release record past the limit of %s is refused', async ([limit, json], { ns }) => {
  const { result, orphan } = await pruneAgainst(ns, json());
  const message = expect.stringContaining(`the limit of ${limit}`);
  expect(expectExit(result, 3).report.steps).toMatchObject([{ message }]);
  expect(orphan).toBeDefined();
});

test.for<[string, () => string]>([
  ['a million values', () => release('', `[${'{},'.repeat(999_000)}{}]`)],
  ['a list that holds itself', () => release('---\n&a {kind: List, items: [*a, *a]}\n')],
  ['an object that is too dense to read', () => release(object('dense', `other: [${':,'.repeat(MIB)}]\n`))],
  ['objects with as many values as may be', () => release(objects(5, `spec:\n${'  - ж: a\n'.repeat(49_000)}`))],
  ['large objects', () => release(objects(5, `spec:\n${'  - ж\n'.repeat((3 * MIB) / 8 - 100)}`))],
  ['many objects', () => release(objects(19_990, `spec:\n${'  key: value\n'.repeat(52)}`))],
  [
    'a million values beside many objects',
    () => release(objects(19_990, `spec:\n${'  key: valuж\n'.repeat(38)}`), `[${'{},'.repeat(995_000)}{}]`),
  ],
  ['dense objects', () => release(objects(12, `other: [${'{},'.repeat(24_900)}]\n`))],
  ['large objects that cannot be read', () => release(objects(5, `spec: ]\n${'  - ж\n'.repeat((3 * MIB) / 8 - 100)}`))],
])('a release record with %s is read within the memory limit', async ([, json], { ns }) => {
  const { result, orphan } = await pruneAgainst(ns, json());
  expect(outcomes(expectExit(result, 0).report)).toMatchObject({ orphan: 'deleted/orphaned' });
  expect(orphan).toBeUndefined();
});
