// The charts of docs/recipes.md, each installed by Helm 3 and 4.
import { expect } from 'vitest';
import { HELM_MAJORS } from '../support/app.ts';
import { send } from '../support/cluster/request.ts';
import { exampleRelease } from '../support/examples.ts';
import {
  api,
  cluster,
  deployment,
  eventually,
  images,
  namespace,
  onCleanup,
  podTest,
  setEndpoint,
  unique,
} from '../support/index.ts';
import { NOWHERE, podsIn, setReady } from '../support/paper-pods.ts';
import { uidOf } from '../support/state.ts';

function recipe(example, title, check) {
  for (const major of HELM_MAJORS)
    podTest(`${title}, under Helm ${major}`, ({ ns }) => check(exampleRelease(major, ns, example), ns));
}

const found = (object) => eventually(async () => (await api.get(object)) ?? false);

/** Waits until the hook that is running has logged this. */
const hookLogs = (ns, text) =>
  eventually(
    async () => {
      const [pod] = await api.list('v1', 'Pod', { namespace: ns, labelSelector: 'app.kubernetes.io/name=chartsweep' });
      const log = await send(cluster.admin, 'GET', `/api/v1/namespaces/${ns}/pods/${pod.metadata.name}/log`);
      return log.text.includes(text);
    },
    { interval: 1000, timeout: 200_000 },
  );

recipe('label-namespace', "the namespace gets the chart's labels and the user's", async (app, ns) => {
  await app.deploy({ namespaceLabels: { team: 'payments', 'example.com/audited': true } }, { previewed: 1 });

  expect((await api.get({ apiVersion: 'v1', kind: 'Namespace', name: ns })).metadata.labels).toEqual({
    'kubernetes.io/metadata.name': ns,
    'pod-security.kubernetes.io/enforce': 'restricted',
    'pod-security.kubernetes.io/warn': 'restricted',
    'shop.example.com/owner': app.fullname,
    team: 'payments',
    'example.com/audited': 'true',
  });
});

recipe('wait-for-webhook', 'an install ends only when its webhook can be called', async (app, ns) => {
  const serve = () => hookLogs(ns, 'has no ready endpoint').then(() => setEndpoint(ns, app.fullname, true));

  const [{ stderr }] = await Promise.all([app.deploy({ replicas: 0 }, { previewed: 0 }), serve()]);

  expect(stderr).toMatch(/succeeded in .*: 1 unchanged\./);
});

recipe('restart-workloads', 'labelled Deployments restart everywhere, after the control plane', async (app, ns) => {
  const labels = { 'shop.example.com/sidecar': app.fullname };
  const places = [ns, await namespace()];
  const meshed = await Promise.all(places.map((it) => api.create(deployment(it, 'web', { ...NOWHERE, labels }))));
  const bystander = await api.create(deployment(ns, 'other', NOWHERE));
  const generations = () =>
    Promise.all([...meshed, bystander].map(async (it) => (await found(it)).metadata.generation));
  const old = (await Promise.all(places.map((it) => podsIn(it, 'web', 1)))).flat();
  for (const pod of old) await setReady(pod, true);
  const before = await generations();
  await app.deploy({ image: images.workload });
  const controlPlane = {
    apiVersion: 'apps/v1',
    kind: 'Deployment',
    namespace: ns,
    name: `${app.fullname}-control-plane`,
  };
  await api.patch(controlPlane, { spec: { paused: true } });
  async function rollOut() {
    await hookLogs(ns, 'it is paused');
    const meanwhile = await generations();
    await api.patch(controlPlane, { spec: { paused: false } });
    for (const [index, place] of places.entries()) {
      const fresh = (await podsIn(place, 'web', 2)).find(({ metadata }) => metadata.uid !== old[index].metadata.uid);
      await setReady(fresh, true);
    }
    return meanwhile;
  }

  const [, meanwhile] = await Promise.all([
    app.deploy({ image: images.workload, logLevel: 'debug' }, { previewed: 2 }),
    rollOut(),
  ]);

  expect(meanwhile).toEqual(before);
  expect(await Promise.all(old.map(uidOf))).toEqual([undefined, undefined]);
  expect((await generations()).at(-1)).toBe(before.at(-1));
});

recipe('grow-claims', 'claims grow and their StatefulSet is replaced, only for a new size', async (app, ns) => {
  const storageClass = unique('growing');
  const metadata = { name: storageClass };
  const provisioner = 'none.chartsweep.test';
  await api.create({
    apiVersion: 'storage.k8s.io/v1',
    kind: 'StorageClass',
    metadata,
    provisioner,
    allowVolumeExpansion: true,
  });
  const spec = {
    storageClassName: storageClass,
    accessModes: ['ReadWriteOnce'],
    capacity: { storage: '2Gi' },
    csi: { driver: provisioner, volumeHandle: storageClass },
  };
  await api.create({ apiVersion: 'v1', kind: 'PersistentVolume', metadata, spec });
  const deploy = (size, options) =>
    app.deploy({ size, storageClass, nodeSelector: { 'chartsweep.test/none': 'true' } }, options);
  const name = `${app.fullname}-db`;
  const set = { apiVersion: 'apps/v1', kind: 'StatefulSet', namespace: ns, name };
  const claim = { apiVersion: 'v1', kind: 'PersistentVolumeClaim', namespace: ns, name: `data-${name}-0` };
  const pod = { apiVersion: 'v1', kind: 'Pod', namespace: ns, name: `${name}-0` };
  // The server stores this size as 1536Mi.
  await deploy('1.5Gi');
  await eventually(async () => (await api.get(claim))?.status?.phase === 'Bound' && found(pod));
  const before = await Promise.all([set, claim, pod].map(uidOf));

  await deploy('1.5Gi', { previewed: 0 });
  expect(await uidOf(set)).toBe(before[0]);
  await deploy('3Gi', { previewed: 2 });

  const replaced = await found(set);
  expect(replaced.metadata.uid).not.toBe(before[0]);
  for (const { spec } of [replaced.spec.volumeClaimTemplates[0], await found(claim)])
    expect(spec.resources.requests.storage).toBe('3Gi');
  await eventually(async () => (await api.get(pod))?.metadata.ownerReferences?.[0]?.uid === replaced.metadata.uid);
  expect(await Promise.all([claim, pod].map(uidOf))).toEqual(before.slice(1));
});

recipe('refuse-skipped-major', "a skipped major version is refused in the maintainer's words", async (app, ns) => {
  const settings = { apiVersion: 'v1', kind: 'ConfigMap', namespace: ns, name: app.fullname };
  await app.deploy({}, { version: '1.9.0-beta' });

  const { code, stderr } = await app.deploy({}, { allowFailure: true, previewed: 1 });

  expect(code).not.toBe(0);
  expect(stderr).toContain(`${app.fullname} cannot go straight to 3.0.0. Upgrade to 2.x first, which migrates`);
  expect((await api.get(settings)).data.version).toBe('1.9.0-beta');
  await app.deploy({}, { version: '2.4.0', args: ['--no-hooks'] });
  expect((await app.deploy()).stderr).toContain('revision 3 had chart version 2.4.0');
  expect((await api.get(settings)).data.version).toBe('3.0.0');
});

recipe('clean-uninstall', 'an uninstall takes custom resources with no operator, and then the CRD', async (app, ns) => {
  const group = `${unique('shop')}.test`;
  const crd = { apiVersion: 'apiextensions.k8s.io/v1', kind: 'CustomResourceDefinition', name: `orders.${group}` };
  onCleanup(() => api.remove(crd));
  await app.deploy({ group });
  const orders = await Promise.all(
    [ns, await namespace()].map((namespace) => {
      const metadata = { namespace, name: 'first', finalizers: [`${group}/refund`] };
      return eventually(() => api.create({ apiVersion: `${group}/v1`, kind: 'Order', metadata }));
    }),
  );
  await app.run(['uninstall', app.name]);
  expect(await Promise.all(orders.map((it) => api.get(it)))).toEqual(orders);
  await app.deploy({ group, cleanup: { enabled: true, grace: '1s' } });

  const { stderr } = await app.uninstall({ previewed: 3 });

  for (const { metadata } of orders)
    expect(stderr).toMatch(new RegExp(`${metadata.namespace}/first +deleted +finalizers-removed`));
  expect(await api.get(crd)).toBeUndefined();
});
