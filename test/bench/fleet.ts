// Many paused Deployments, marked as Helm marks its own, and the release record that says which are wanted.
import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { gzipSync } from 'node:zlib';
import { dump } from 'js-yaml';
import pMap from 'p-map';
import { api } from '../support/api.ts';
import { idle } from '../support/app.ts';

export const RELEASE = 'fleet';
export const SELECTOR = 'tier=bench';

const range = (from: number, to: number) => Array.from({ length: to - from }, (_, index) => from + index);

function member(ns: string, name: string, tier = 'bench') {
  const annotations = { 'meta.helm.sh/release-name': RELEASE, 'meta.helm.sh/release-namespace': ns };
  return idle(name, { ns, replicas: 2, annotations, labels: { tier, 'app.kubernetes.io/managed-by': 'Helm' } });
}

export async function createMembers(ns: string, from: number, to: number): Promise<void> {
  await pMap(
    range(from, to),
    (index) => api.create(member(ns, `app-${index}`), { fieldManager: 'helm' }).then(() => {}),
    { concurrency: 16 },
  );
}

export async function scaleMembers(ns: string, count: number): Promise<void> {
  const scale = (index: number) =>
    api.patch(member(ns, `app-${index}`), { spec: { replicas: 2 } }, { subresource: 'scale' }).then(() => {});
  await pMap(range(0, count), scale, { concurrency: 16 });
  await api.remove({ apiVersion: 'v1', kind: 'ConfigMap', namespace: ns, name: 'chartsweep-holds' });
}

/** Written as Helm writes it, since Helm itself would take minutes to install 10,000 objects. Revision 2 is pending, and changes a label. */
export async function createRecord(ns: string, from: number, to: number, version: 1 | 2 = 1): Promise<void> {
  const [tier, status] = version === 1 ? ['bench', 'deployed'] : ['next', 'pending-upgrade'];
  const wanted = [member(ns, 'wanted', 'kept'), ...range(from, to).map((index) => member(ns, `app-${index}`, tier))];
  const manifest = wanted
    .map((object) => `---\n# Source: fleet/templates/app.yaml\n${dump(JSON.parse(JSON.stringify(object)))}`)
    .join('');
  const release = btoa(gzipSync(JSON.stringify({ name: RELEASE, version, manifest })).toString('base64'));
  const labels = { owner: 'helm', name: RELEASE, version: `${version}`, status };
  await api.create({
    apiVersion: 'v1',
    kind: 'Secret',
    metadata: { namespace: ns, name: `sh.helm.release.v1.${RELEASE}.v${version}`, labels },
    data: { release },
  });
}

export const members = (ns: string, kind = 'Deployment') =>
  api.list('apps/v1', kind, { namespace: ns, labelSelector: SELECTOR });

/** Waits until the controller has seen every member, and has stopped writing to them. */
export async function settled(ns: string, kind?: string): Promise<void> {
  for (let [before, now] = ['', 'none']; before !== now; await sleep(500)) {
    const all = await members(ns, kind);
    if (all.every(({ status }) => status?.observedGeneration))
      [before, now] = [now, all.map(({ metadata }) => metadata.resourceVersion).join()];
  }
}

export async function expectAllAtZero(ns: string): Promise<void> {
  assert.deepEqual(new Set((await members(ns)).map(({ spec }) => spec?.replicas)), new Set([0]));
}
