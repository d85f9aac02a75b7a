// The other actions and commands, each beside the kubectl command that comes nearest.

import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import pMap from 'p-map';
import { api } from '../support/api.ts';
import { tempFile, unique } from '../support/cleanup.ts';
import { eventually } from '../support/eventually.ts';
import { namespace } from '../support/namespaces.ts';
import { chartsweep as program, programPath } from '../support/program.ts';
import { statefulSet } from '../support/workloads.ts';
import { chartsweep, kubectl, listOf } from './commands.ts';
import { createMembers, createRecord, members, RELEASE, SELECTOR, settled } from './fleet.ts';
import { type Contender, compare, type Figure, type Work } from './measure.ts';

const ROUNDS = 3;
const range = (length: number) => Array.from({ length }, (_, index) => index);
const fleet = { resources: ['deployments.apps'], selector: SELECTOR };

const step = (ns: string, action: string, spec: object, name = action): Contender => ({
  ...chartsweep(ns, { [action]: spec }),
  name: `chartsweep ${name}`,
});

const command = (ns: string, name: string): Contender => ({
  name: `chartsweep ${name}`,
  command: [process.execPath, programPath, name, '-n', ns],
});

const allHave = (ns: string, read, value) => async () =>
  assert.deepEqual(new Set((await members(ns)).map(read)), new Set([value]));

/** Each contender leaves the fleet so that the next has work, and the last leaves it so for the first. */
async function edits(count: number): Promise<Figure[]> {
  const ns = await namespace();
  await createMembers(ns, 0, count);
  const replicas = (value) => allHave(ns, ({ spec }) => spec.replicas, value);
  const seconds = (value) => allHave(ns, ({ spec }) => spec.minReadySeconds, value);
  const label = (value) => allHave(ns, ({ metadata }) => metadata.labels.by, value);
  const setting = (value: number) => ({ ...fleet, set: { '/spec/minReadySeconds': value } });
  const patch = ['patch', '-f', listOf(count), '--type=merge', '-p', '{"spec":{"minReadySeconds":2}}'];
  const relabel = ['label', 'deployments', '-l', SELECTOR, '--overwrite', 'by=kubectl'];
  return compare(
    [
      { ...step(ns, 'patch', setting(1)), check: seconds(1) },
      { ...kubectl('kubectl patch -f', ns, patch), check: seconds(2) },
      { ...step(ns, 'setMetadata', { ...fleet, labels: { by: 'chartsweep' } }), check: label('chartsweep') },
      { ...kubectl('kubectl label -l', ns, relabel), check: label('kubectl') },
      { ...step(ns, 'hold', setting(3)), check: seconds(3) },
      { ...step(ns, 'restore', { wait: false }, 'restore of fields'), check: seconds(2) },
      { ...step(ns, 'scaleDown', { selector: SELECTOR }), check: replicas(0) },
      command(ns, 'holds'),
      { ...step(ns, 'restore', { wait: false }), check: replicas(2) },
      step(ns, 'wait', { ...fleet, for: 'jsonpath={.spec.paused}=true' }),
      kubectl('kubectl get -l', ns, ['get', 'deployments', '-l', SELECTOR, '-o', 'json']),
      command(ns, 'history'),
    ],
    ROUNDS,
  );
}

function undoOf(ns: string, count: number): { undo: Contender; work: Work } {
  const run = tempFile('run', '');
  const command = ['sh', '-c', 'exec "$@" "$(cat "$0")"', run, process.execPath, programPath, 'undo', '-n', ns];
  async function prepare() {
    const plan = [{ delete: { ...fleet, maxDeletes: count } }];
    writeFileSync(run, (await program(['run', '-n', ns, '-o', 'json'], { plan })).report.run);
  }
  const check = async () => assert.equal((await members(ns)).length, count);
  return { undo: { name: 'undo', command }, work: { prepare, check } };
}

async function undoing(count: number): Promise<Figure[]> {
  const ns = await namespace();
  await createMembers(ns, 0, count);
  const items = (await members(ns)).map(({ metadata: { name, labels }, spec }) => {
    return { apiVersion: 'apps/v1', kind: 'Deployment', metadata: { name, labels }, spec };
  });
  const saved = tempFile('saved.json', JSON.stringify({ apiVersion: 'v1', kind: 'List', items }));
  const { undo, work } = undoOf(ns, count);
  return compare([undo, kubectl('kubectl create -f', ns, ['create', '-f', saved])], ROUNDS, work);
}

async function restarting(count: number): Promise<Figure[]> {
  const ns = await namespace();
  const options = { labels: { tier: 'bench' }, pod: { nodeSelector: { no: 'node' } } };
  await pMap(range(count), (index) => api.create(statefulSet(ns, `app-${index}`, options)), { concurrency: 16 });
  const rival = kubectl('kubectl rollout restart -l', ns, ['rollout', 'restart', 'statefulsets', '-l', SELECTOR]);
  let generation = 1;
  return compare([step(ns, 'restart', { selector: SELECTOR, wait: false }), rival], ROUNDS, {
    // Both write the time in whole seconds.
    prepare: () => new Promise((resolve) => setTimeout(resolve, 1000)),
    async check() {
      const sets = await api.list('apps/v1', 'StatefulSet', { namespace: ns });
      assert.deepEqual(new Set(sets.map(({ metadata }) => metadata.generation)), new Set([++generation]));
    },
  });
}

/** The two steps that stay in a chart for good, in an upgrade that gives them nothing to mend. It needs the controllers. */
export async function standingSteps(count: number): Promise<Figure[]> {
  const ns = await namespace();
  await createMembers(ns, 0, count);
  for (const version of [1, 2] as const) await createRecord(ns, 0, count, version);
  const options = { labels: { tier: 'bench' }, replicas: 0 };
  await pMap(range(count), (index) => api.create(statefulSet(ns, `db-${index}`, options)), { concurrency: 16 });
  await settled(ns);
  await settled(ns, 'StatefulSet');
  const hook = ['--event=pre-upgrade', `--release=${RELEASE}`, '--revision=2'];
  const recreate = { ...chartsweep(ns, { recreate: {} }, ...hook), name: 'chartsweep recreate' };
  return compare([recreate, step(ns, 'unstick', { selector: SELECTOR })], ROUNDS);
}

/** The work that keeps the most of each object in memory. */
export async function heaviest(count: number): Promise<Figure[]> {
  const ns = await namespace();
  await createMembers(ns, 0, count);
  const once = (contender: Contender, work: Work) => compare([{ ...contender, slow: true }], 0, work);
  const seconds = (value?: number) => ({ check: allHave(ns, ({ spec }) => spec.minReadySeconds, value) });
  const { undo, work } = undoOf(ns, count);
  return [
    ...(await once(step(ns, 'hold', { ...fleet, set: { '/spec/minReadySeconds': 3 } }), seconds(3))),
    ...(await once(step(ns, 'restore', { wait: false }, 'restore of fields'), seconds(undefined))),
    ...(await once(undo, work)),
  ];
}

/** One CRD of 30 KB for each ten objects. The two contenders store their objects in different versions. */
async function definitions(count: number): Promise<Figure[]> {
  const [ns, group] = [await namespace(), `${unique('group')}.test`];
  const fields = range(150).map((index) => [`field${index}`, { type: 'string', description: 'A field. '.repeat(18) }]);
  const schema = { openAPIV3Schema: { type: 'object', properties: Object.fromEntries(fields) } };
  const storedIn = (stored: string) =>
    range(count / 10).map((index) => ({
      apiVersion: 'apiextensions.k8s.io/v1',
      kind: 'CustomResourceDefinition',
      metadata: { name: `t${index}s.${group}` },
      spec: {
        group,
        scope: 'Namespaced',
        names: { kind: `T${index}`, plural: `t${index}s` },
        versions: ['v1', 'v2'].map((name) => ({ name, served: true, storage: name === stored, schema })),
      },
    }));
  const fileOf = (stored: string) =>
    tempFile(
      'crds.yaml',
      storedIn(stored)
        .map((it) => `---\n${JSON.stringify(it)}\n`)
        .join(''),
    );
  const [first] = await pMap(storedIn('v1'), (it) => api.apply(it), { concurrency: 4 });
  const object = (index: number) => ({
    apiVersion: `${group}/v1`,
    kind: 'T0',
    metadata: { namespace: ns, name: `o${index}` },
  });
  await pMap(range(count), (index) => eventually(() => api.create(object(index))), { concurrency: 16 });
  const stores =
    (...versions: string[]) =>
    async () =>
      assert.deepEqual((await api.get(first)).status.storedVersions.toSorted(), versions);
  const apply = ['apply', '--server-side', '--force-conflicts', '-f', fileOf('v1')];
  return compare(
    [
      { ...step(ns, 'applyCRDs', { files: [fileOf('v2')] }), check: stores('v1', 'v2') },
      { ...step(ns, 'migrateStoredVersions', { names: [first.metadata.name] }), check: stores('v2') },
      { ...kubectl('kubectl apply --server-side', ns, apply), check: stores('v1', 'v2') },
    ],
    ROUNDS,
  );
}

export async function otherActions(count: number): Promise<Figure[]> {
  const figures: Figure[] = [];
  for (const work of [edits, undoing, restarting, definitions]) figures.push(...(await work(count)));
  return figures;
}
