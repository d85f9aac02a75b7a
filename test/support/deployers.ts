// Deployers other than an administrator's Helm. Argo CD has a folder of its own.
import { once } from 'node:events';
import { chmodSync } from 'node:fs';
import { createServer, request } from 'node:https';
import type { AddressInfo } from 'node:net';
import { dirname, join } from 'node:path';
import { pipeline } from 'node:stream';
import { dump } from 'js-yaml';
import { api } from './api.ts';
import { pretend } from './charts.ts';
import { onCleanup, tempDir, tempFile, writeFiles } from './cleanup.ts';
import { helm, runClient } from './clients.ts';
import { cluster } from './cluster/facts.ts';
import { kubeconfigText } from './cluster/kubeconfig.ts';
import { readPem } from './cluster/pki.ts';
import { toolPath } from './cluster/tools.ts';
import { eventually } from './eventually.ts';
import { serviceAccountKubeconfig } from './namespaces.ts';
import { passOn } from './pass-on.ts';

/** Helm 4 takes a post-renderer only as a plugin. Gives the directory for HELM_PLUGINS. */
async function kustomizePlugin(): Promise<string> {
  const plugins = tempDir();
  const dir = join(plugins, 'kustomize');
  writeFiles(dir, {
    'plugin.yaml': dump({
      apiVersion: 'v1',
      type: 'postrenderer/v1',
      name: 'kustomize',
      version: '1.0.0',
      runtime: 'subprocess',
      runtimeConfig: { platformCommand: [{ command: join(dir, 'render') }] },
    }),
    'kustomization.yaml': dump({ resources: ['all.yaml'], labels: [{ pairs: { 'post-rendered': 'yes' } }] }),
    render: `#!/bin/sh\ncd '${dir}' && cat >all.yaml && exec '${await toolPath('kustomize')}' build\n`,
  });
  chmodSync(join(dir, 'render'), 0o755);
  return plugins;
}

/** Helm's command line keeps its records in the release's namespace. With this kubeconfig they land in another. */
async function storingIn(storage: string, namespace: string): Promise<string> {
  const tls = { key: readPem(cluster.dir, 'server.key'), cert: readPem(cluster.dir, 'server.crt') };
  const server = createServer(tls, (incoming, response) => {
    const path = incoming.url?.replace(`/namespaces/${namespace}/secrets`, `/namespaces/${storage}/secrets`);
    const { host: _, ...headers } = incoming.headers;
    const options = { method: incoming.method, headers, ca: cluster.admin.ca };
    const outgoing = request(cluster.admin.server + path, options, (answer) => passOn(answer, response));
    pipeline(
      incoming,
      outgoing.on('error', () => response.destroy()),
      () => {},
    );
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onCleanup(() => server.close().closeAllConnections());
  const { port } = server.address() as AddressInfo;
  const address = { server: `https://127.0.0.1:${port}`, ca: readPem(cluster.dir, 'ca.crt') };
  return tempFile('kubeconfig', kubeconfigText(address, { token: cluster.admin.token }));
}

/**
 * What Flux's helm-controller does differently, on Helm 4's command line: everything passes through kustomize, the chart
 * sees no Git commit in Helm's version, and the records may be in another namespace.
 */
export async function likeFlux(namespace: string, storageNamespace = namespace) {
  const env = { HELM_PLUGINS: await kustomizePlugin() };
  const kubeconfig = await storingIn(storageNamespace, namespace);
  const run = (...args: string[]) => helm(4)([...args, '-n', namespace], { env, kubeconfig });
  function deploy(chart: string, ...args: string[]) {
    pretend(join(chart, 'charts/chartsweep'), { embedded: 'v4.2' });
    return run('upgrade', '--install', 'shop', chart, '--post-renderer', 'kustomize', ...args);
  }
  return { run, deploy };
}

/** Runs `helmfile sync` on one release, which is given as in helmfile.yaml. */
export async function helmfileSync(major: 3 | 4, release: object) {
  const file = tempFile('helmfile.yaml', dump({ releases: [release] }));
  const programs = ['--helm-binary', await toolPath(`helm${major}`), '--kustomize-binary', await toolPath('kustomize')];
  const env = { TMPDIR: dirname(file), HELMFILE_UPGRADE_NOTICE_DISABLED: 'true' };
  return runClient(await toolPath('helmfile'), ['--file', file, ...programs, 'sync', '--skip-deps'], { env });
}

/** The kubeconfig of someone who has the built-in role `admin` in this namespace, and nothing else. */
export async function namespaceAdmin(namespace: string): Promise<string> {
  await api.create({
    apiVersion: 'rbac.authorization.k8s.io/v1',
    kind: 'RoleBinding',
    metadata: { namespace, name: 'installer' },
    roleRef: { apiGroup: 'rbac.authorization.k8s.io', kind: 'ClusterRole', name: 'admin' },
    subjects: [{ kind: 'ServiceAccount', namespace, name: 'installer' }],
  });
  const kubeconfig = await serviceAccountKubeconfig(namespace, 'installer');
  // In a new cluster, a controller has yet to fill the role.
  await eventually(() => helm(4)(['list', '-n', namespace], { kubeconfig }));
  return kubeconfig;
}
