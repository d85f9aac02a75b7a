// A re-creation with no Helm and no node: the test writes the records, creates what Helm would, and makes pods Ready.
import { gzipSync } from 'node:zlib';
import { expect } from 'vitest';
import { api } from './api.ts';
import { eventually } from './eventually.ts';
import { faultProxy } from './fault-proxy.ts';
import { hasCondition } from './objects.ts';
import { NOWHERE, setReady } from './paper-pods.ts';
import { ownerless, podsOf, selecting, service } from './recreate.ts';
import { stateOf } from './state.ts';
import { recordOf } from './watcher.ts';

/** `web` gets another value for its label, and `db` one more label. A broken pod never gets Ready. */
function objectsOf(ns: string, isNew: boolean, broken = false) {
  const [web, db] = [{ app: isNew ? 'web-2' : 'web' }, { app: 'db', ...(isNew && { component: 'db' }) }];
  const options = { ...NOWHERE, ...(broken && { container: { command: ['broken'] } }) };
  const marks = {
    labels: { 'app.kubernetes.io/managed-by': 'Helm' },
    annotations: { 'meta.helm.sh/release-name': 'shop', 'meta.helm.sh/release-namespace': ns },
  };
  return [
    selecting('Deployment', ns, 'web', web, options),
    selecting('StatefulSet', ns, 'db', db, options),
    service(ns, 'web', web, { clusterIP: 'None' }),
    service(ns, 'db', db, { clusterIP: 'None' }),
  ].map((it) => ({ ...it, metadata: { ...it.metadata, ...marks } }));
}

function record(ns: string, version: number, status: string, objects: object[]) {
  const manifest = objects.map((it) => `---\n${JSON.stringify(it)}\n`).join('');
  const release = gzipSync(JSON.stringify({ name: 'shop', namespace: ns, version, manifest, info: { status } }));
  const { metadata, ...rest } = recordOf(ns, version);
  const labels = { owner: 'helm', name: 'shop', status, version: `${version}` };
  return {
    ...rest,
    type: 'helm.sh/release.v1',
    metadata: { ...metadata, labels },
    data: { release: btoa(release.toString('base64')) },
  };
}

export async function recreationScene(ns: string) {
  async function playKubelet() {
    const starting = (await podsOf(ns)).filter(
      (it) => !hasCondition(it, 'Ready') && it.spec.containers[0].command?.[0] !== 'broken',
    );
    // A controller may remove the pod first.
    await Promise.all(starting.map((pod) => setReady(pod, true).catch(() => {})));
  }

  async function expectWhole(isNew: boolean) {
    const expected = objectsOf(ns, isNew);
    const live = await Promise.all(expected.map((it) => api.get(it)));
    expect(live.map((it) => it?.spec.selector)).toEqual(expected.map(({ spec }) => spec.selector));
    await eventually(async () => {
      await playKubelet();
      for (const { status, metadata } of await Promise.all(expected.slice(0, 2).map((it) => api.get(it))))
        expect(status).toMatchObject({
          observedGeneration: metadata.generation,
          replicas: 1,
          readyReplicas: 1,
          updatedReplicas: 1,
        });
      expect(await ownerless(ns)).toEqual([]);
    });
    expect((await podsOf(ns)).filter(({ metadata }) => metadata.labels['chartsweep/handed-over'])).toEqual([]);
  }

  async function setUp() {
    await Promise.all(objectsOf(ns, false).map((it) => api.create(it)));
    await expectWhole(false);
  }
  await api.create(record(ns, 1, 'deployed', objectsOf(ns, false)));
  await api.create(record(ns, 2, 'pending-upgrade', objectsOf(ns, true)));
  await setUp();

  return {
    ns,
    steps: [{ recreate: {} }],
    /** The hashes in generated names say nothing about a write. */
    neutral: (name = '') => name.replace(/^(web|db)-.+/, '$1-*'),
    proxy: () =>
      faultProxy({
        hook: async ({ path, isWrite }) => void (isWrite || !path.endsWith('/pods') || (await playKubelet())),
      }),
    on: (event: string) => [`--event=${event}`, '--release=shop', '--revision=2'],
    expectWhole,
    playKubelet,

    /** Does what Helm would after the pre hook. */
    async apply({ broken = false } = {}) {
      for (const it of objectsOf(ns, true, broken))
        await (it.kind === 'Service' ? api.patch(it, { spec: { selector: it.spec.selector } }) : api.create(it));
      const isBroken = ({ spec }) => spec.containers[0].command?.[0] === 'broken';
      if (broken) await eventually(async () => (await podsOf(ns)).filter(isBroken).length === 2);
    },

    async reset() {
      await Promise.all([...objectsOf(ns, false), ...(await stateOf(ns))].map((it) => api.remove(it)));
      await eventually(async () => {
        const history = ['ReplicaSet', 'ControllerRevision'].map((kind) =>
          api.list('apps/v1', kind, { namespace: ns }),
        );
        const left = (await Promise.all([podsOf(ns), ...history])).flat();
        await Promise.all(left.map((it) => api.remove(it)));
        return left.length === 0;
      });
      await setUp();
    },
  };
}
