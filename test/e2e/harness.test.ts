import { describe, expect } from 'vitest';
import { withCleanup } from '../support/cleanup.ts';
import { send } from '../support/cluster/request.ts';
import {
  api,
  chartsweep,
  cluster,
  createCrd,
  createService,
  deployment,
  eventually,
  type FaultProxy,
  faultProxy,
  helm,
  installKeda,
  kubectl,
  parentChart,
  podTest,
  ready,
  replicasOf,
  secondApiServer,
  serviceAccountKubeconfig,
  statefulSet,
  test,
  unique,
  webhookConfiguration,
} from '../support/index.ts';
import { runPod } from '../support/jobs.ts';
import { configMap } from '../support/state.ts';

describe('the test cluster', () => {
  podTest('runs restricted workloads and stops them', async ({ ns }) => {
    const workloads = [await api.create(deployment(ns, 'web')), await api.create(statefulSet(ns, 'db'))];
    await Promise.all(workloads.map(ready));
    for (const workload of workloads) await api.patch(workload, { spec: { replicas: 0 } }, { subresource: 'scale' });
    await eventually(async () => expect(await api.list('v1', 'Pod', { namespace: ns })).toEqual([]));
  });

  test('removes cluster-scoped objects after the test that made them', async ({ ns }) => {
    await createService(ns, 'hook');
    const manifest = webhookConfiguration('mutating', unique('hook'), { service: { namespace: ns, name: 'hook' } });
    await withCleanup(() => api.create(manifest));
    expect(await api.get(manifest)).toBeUndefined();
  });

  test('serves custom types', async ({ ns }) => {
    const [{ apiVersion, kind }] = await Promise.all([createCrd({ scale: true }), installKeda(), installKeda()]);
    const widget = await api.create({
      apiVersion,
      kind,
      metadata: { namespace: ns, name: 'a' },
      spec: { replicas: 2 },
    });
    await api.patch(widget, { spec: { replicas: 5 } }, { subresource: 'scale' });
    expect(await replicasOf(widget)).toBe(5);
  });

  test('enforces RBAC', async ({ ns }) => {
    const kubeconfig = await serviceAccountKubeconfig(ns, 'nobody');
    expect((await kubectl(['get', 'secrets'], { kubeconfig, allowFailure: true })).stderr).toContain('Forbidden');
  });

  test.for([3, 4] as const)('installs a chart with Helm %i', async (major, { ns }) => {
    const web = deployment(ns, 'web', { paused: true, replicas: 3 });
    await helm(major)(['install', 'app', parentChart({ dependency: false, templates: [web] }), '-n', ns]);
    expect(await replicasOf(web)).toBe(3);
    expect(await api.list('v1', 'Pod', { namespace: ns })).toEqual([]);
  });

  test('has a second API server that keeps its data over a restart', async () => {
    const second = await secondApiServer();
    const saved = await eventually(() => second.api.create(configMap('default', unique('saved'))));
    await second.restart();
    await kubectl(['get', 'configmap', saved.metadata.name], { kubeconfig: second.kubeconfig });
    expect(await api.get(saved)).toBeUndefined();
  });
});

describe('the image', () => {
  podTest.for([{ args: ['--version'] }, { command: ['chartsweep', '--version'] }])(
    'runs with %j',
    async (container, { ns }) => {
      const { stdout } = await chartsweep(['--version']);
      expect(await runPod(ns, container)).toMatchObject({ exitCode: 0, log: stdout });
    },
  );

  podTest('has Node 24, a non-root user, no shell, and a way to the API server', async ({ ns }) => {
    const script = `
      const fs = require('fs');
      const ca = fs.readFileSync('/var/run/secrets/kubernetes.io/serviceaccount/ca.crt');
      require('https').get({ host: process.env.KUBERNETES_SERVICE_HOST, path: '/version', ca }, ({ statusCode }) => {
        console.log(parseInt(process.versions.node), process.getuid(), fs.existsSync('/bin/sh'), statusCode);
        process.exit();
      });`;
    expect((await runPod(ns, { command: ['/nodejs/bin/node', '-e', script] })).log).toBe('24 65532 false 200\n');
  });
});

describe('the fault proxy', () => {
  const via = ({ server, ca }: FaultProxy) => ({ server, ca, token: cluster.admin.token });

  test.for(['127.0.0.1', '::1'] as const)('passes the client on from %s', async (host, { ns }) => {
    const proxy = await faultProxy({ host, kubeconfig: await serviceAccountKubeconfig(ns, 'nobody') });
    expect((await kubectl(['auth', 'whoami'], { kubeconfig: proxy.kubeconfig })).stdout).toContain(`${ns}:nobody`);
    expect(proxy.requests).toContainEqual(expect.objectContaining({ method: 'POST', status: 201 }));
    expect(proxy.writes()).toEqual([]);
  });

  test.for([
    { fault: 'pass', told: 201, stored: true },
    { fault: { status: 429 }, told: 429, stored: false },
    { fault: 'reset', told: 'dropped', stored: false },
    { fault: 'lose', told: 'dropped', stored: true },
    { fault: 'stall', told: 'dropped', stored: false },
    { fault: 'stall-body', told: 'dropped', stored: true },
  ] as const)('injects $fault', async ({ fault, told, stored }, { ns }) => {
    const proxy = await faultProxy({ hook: () => fault });
    const answer = send(via(proxy), 'POST', `/api/v1/namespaces/${ns}/configmaps`, configMap(ns, 'a')).then(
      ({ status }) => status,
      () => 'dropped',
    );
    if (fault === 'stall' || fault === 'stall-body') {
      await eventually(() => proxy.writes()[0]?.forwarded === stored);
      await proxy.stop();
    }
    expect(await answer).toBe(told);
    expect((await api.get(configMap(ns, 'a'))) !== undefined).toBe(stored);
  });

  test('listens again on the same port', async () => {
    const proxy = await faultProxy();
    await proxy.stop();
    await expect(send(via(proxy), 'GET', '/version')).rejects.toThrow('ECONNREFUSED');
    await proxy.start();
    expect((await send(via(proxy), 'GET', '/version')).status).toBe(200);
    expect(proxy.connections).toBe(1);
  });
});
