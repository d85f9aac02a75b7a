// What `scan -A` reads, and that reading less loses no finding. It needs an API server that has no other test's objects.
import { randomBytes } from 'node:crypto';
import pMap from 'p-map';
import { beforeAll, describe, expect, test } from 'vitest';
import { idle } from '../support/app.ts';
import type { FaultHook } from '../support/faults.ts';
import { chartsweep, eventually, expectExit, faultProxy, kubeconfigText, tempFile } from '../support/index.ts';
import { definition, marks, object, record, webhook } from '../support/scan-scene.ts';
import { secondApiServer } from '../support/second-api-server.ts';

const PLACES = ['one', 'two', 'three', 'four'];
const ORPHANS = PLACES.map((ns) => `orphaned Deployment ${ns}/old`).sort();
const WIDGETS = '/apis/example.test/v1/widgets';
const range = (length: number) => Array.from({ length }, (_, index) => index + 1);
const widget = (name: string, metadata = {}) => ({
  ...object('Widget', name, metadata),
  apiVersion: 'example.test/v1',
});
const of = (namespace: string, release = 'app') => ({ namespace, annotations: marks(namespace, release) });

let api: Awaited<ReturnType<typeof secondApiServer>>['api'];
let kubeconfig: string;
const asHelm = (manifest) => api.create(manifest, { fieldManager: 'helm' });

beforeAll(async () => {
  const server = await secondApiServer();
  api = server.api;
  kubeconfig = tempFile('kubeconfig', kubeconfigText(server.admin, { token: server.admin.token }));
  for (const kind of ['Widget', 'Gadget']) {
    await api.create(definition(kind));
    await eventually(() => api.list('example.test/v1', kind));
  }
  // In each namespace a release with a long history of large records. One first revision alone has a Widget.
  const bulk = object('ConfigMap', 'bulk', {}, { data: { noise: randomBytes(60_000).toString('base64') } });
  await pMap(PLACES, async (ns) => {
    await api.create(object('Namespace', ns));
    for (const number of range(10)) {
      const objects = [bulk, ...(ns === 'one' && number === 1 ? [widget('dropped')] : [])];
      await asHelm(record(ns, 'app', number, objects, { status: number === 10 ? 'deployed' : 'superseded' }));
    }
    await asHelm(object('ConfigMap', 'bulk', of(ns)));
    await asHelm(idle('old', { ns, annotations: marks(ns, 'app') }));
  });
});

/** Scans with these objects in the cluster as well. */
async function scan(extra: object[] = [], hook?: FaultHook) {
  const made = await pMap(extra, asHelm);
  const proxy = await faultProxy({ kubeconfig, hook });
  const { stdout } = expectExit(await chartsweep(['scan', '-A', '-o', 'json'], { kubeconfig: proxy.kubeconfig }), 0);
  await pMap(made, (it) => api.remove(it));
  const { findings, warnings, releases } = JSON.parse(stdout);
  const bodies = proxy.requests.filter(
    ({ path, headers }) => path.endsWith('/secrets') && !headers.accept?.includes('PartialObjectMetadata'),
  );
  return {
    ...{ findings, warnings, releases, requests: proxy.requests },
    titles: findings.map((it) => `${it.reason} ${it.kind} ${it.namespace}/${it.name}`).sort(),
    /** Where superseded records were opened. */
    opened: [...new Set(bodies.filter(({ query }) => !query.labelSelector?.includes('!=')).map(({ path }) => path))],
  };
}

const withOrphans = (...more: string[]) => [...ORPHANS, ...more].sort();

describe.sequential('scan -A', () => {
  test('opens no superseded record, lists each type once, and sends few requests for an orphan', async () => {
    const { titles, findings, warnings, opened, requests } = await scan();
    expect([titles, warnings, opened]).toEqual([ORPHANS, [], []]);
    expect(findings.every(({ planned }) => planned)).toBe(true);
    const count = (path: string) => requests.filter((it) => it.path === path).length;
    // The second list of Secrets has the bodies of the current records.
    expect(['secrets', 'configmaps', 'serviceaccounts'].map((it) => count(`/api/v1/${it}`))).toEqual([2, 2, 1]);
    expect(count('/apis/apiregistration.k8s.io/v1/apiservices')).toBe(1);
    expect(count('/api/v1/events')).toBe(0);
    // The history, the record, and the orphan's metadata and body.
    expect(requests.filter(({ path }) => path.includes('/namespaces/two/'))).toHaveLength(4);
  });

  test("opens one namespace's old records for an orphan whose type only they name", async () => {
    const { titles, opened } = await scan([widget('dropped', of('one'))]);
    expect([titles, opened]).toEqual([withOrphans('orphaned Widget one/dropped'), ['/api/v1/namespaces/one/secrets']]);
  });

  test("finds an orphan whose type only another release's old revision names, and none of a type that none names", async () => {
    const { titles } = await scan([widget('trimmed', of('two')), object('LimitRange', 'unnamed', of('two'))]);
    expect(titles).toEqual(withOrphans('orphaned Widget two/trimmed'));
  });

  test('reads the old records where another type is forbidden, hangs or cannot be discovered', async () => {
    const faults = [
      ['/api/v1/nodes', { status: 403 }],
      ['/apis/example.test/v1/gadgets', 'stall'],
      ['/apis', { status: 406 }],
    ] as const;
    for (const [broken, fault] of faults) {
      const { titles, warnings, opened } = await scan([widget('dropped', of('one'))], ({ path }) =>
        path === broken ? fault : 'pass',
      );
      expect([titles, warnings], broken).toEqual([withOrphans('orphaned Widget one/dropped'), []]);
      expect(opened, broken).toEqual(['/api/v1/secrets']);
    }
    const { warnings } = await scan([], ({ path }) => (path === WIDGETS ? { status: 403 } : 'pass'));
    expect(warnings).toEqual([expect.stringContaining('may not list: widgets.example.test')]);
  });

  test('gives up on another type that has more objects than the old records are worth', async () => {
    const items = range(500).map((it) => ({ metadata: { name: `lease-${it}` } }));
    const body = JSON.stringify({ kind: 'List', metadata: { continue: 'more' }, items });
    const { titles, opened, requests } = await scan([], ({ path }) =>
      path.endsWith('/leases') ? { status: 200, body } : 'pass',
    );
    expect([titles, opened]).toEqual([ORPHANS, ['/api/v1/secrets']]);
    expect(requests.filter(({ path }) => path.endsWith('/leases')).length).toBeLessThan(6);
  });

  test('knows a release whose newest record is superseded', async () => {
    const { titles, releases } = await scan([
      record('three', 'cut', 1, [object('ConfigMap', 'lost')]),
      record('three', 'cut', 2, [object('ConfigMap', 'lost')], { status: 'superseded' }),
      record('four', 'bare', 1, [], { status: 'superseded' }),
    ]);
    expect([titles, releases]).toEqual([withOrphans('missing ConfigMap three/lost'), 6]);
  });

  test('still plans no orphan that is called, routed to or has a kept dependent', async () => {
    const spec = { selector: { workload: 'old' }, ports: [{ port: 443 }] };
    const { uid } = (await api.get(idle('old', { ns: 'three' }))).metadata;
    const ownerReferences = [{ apiVersion: 'apps/v1', kind: 'Deployment', name: 'old', uid }];
    const defaultBackend = { service: { name: 'web', port: { number: 443 } } };
    const { findings } = await scan([
      ...['one', 'two'].map((namespace) => object('Service', 'web', { namespace }, { spec })),
      webhook('caller', 'orders', { service: { namespace: 'one', name: 'web' } }),
      {
        ...object('Ingress', 'door', { namespace: 'two' }, { spec: { defaultBackend } }),
        apiVersion: 'networking.k8s.io/v1',
      },
      object('Secret', 'precious', { namespace: 'three', ownerReferences, labels: { 'chartsweep/keep': 'true' } }),
    ]);
    expect(findings.filter(({ name }) => name === 'old')).toMatchObject([
      { namespace: 'four', planned: true },
      { namespace: 'one', planned: false, next: expect.stringContaining('caller') },
      { namespace: 'three', planned: false, next: expect.stringContaining('precious') },
      { namespace: 'two', planned: false, next: expect.stringContaining('door') },
    ]);
  });

  test('plans no workload for an account that may not see its pods, since a run would be refused', async () => {
    const { findings } = await scan(
      [object('Service', 'web', { namespace: 'one' }, { spec: { selector: { a: 'b' }, clusterIP: 'None' } })],
      ({ path }) => (path.endsWith('/pods') ? { status: 403 } : 'pass'),
    );
    expect(findings.filter(({ planned }) => !planned)).toMatchObject([{ namespace: 'one', name: 'old' }]);
  });
});
