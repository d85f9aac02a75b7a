import { randomBytes } from 'node:crypto';
import { join } from 'node:path';
import { writeFiles } from '../cleanup.ts';
import { type Flags, freePort, startDaemon } from './daemon.ts';
import { kubeconfigText } from './kubeconfig.ts';
import { readPem } from './pki.ts';
import type { Site, Started } from './provider.ts';
import { send } from './request.ts';

/** Starts etcd and an API server on it. `dir` must hold the files of `createPki`. */
export async function startApiServer({ dir, bin }: Site, flags: Flags = {}, dataDir = join(dir, 'etcd')) {
  const [etcd, peer] = [`http://127.0.0.1:${await freePort()}`, `http://127.0.0.1:${await freePort()}`];
  startDaemon(dir, join(bin, 'etcd'), {
    'data-dir': dataDir,
    'listen-client-urls': etcd,
    'advertise-client-urls': etcd,
    'listen-peer-urls': peer,
    'unsafe-no-fsync': true,
  });

  const port = Number(flags['secure-port'] ?? (await freePort()));
  const token = randomBytes(16).toString('hex');
  const admin = { server: `https://127.0.0.1:${port}`, ca: readPem(dir, 'ca.crt'), token };
  writeFiles(dir, {
    'users.csv': `${token},admin,admin,system:masters\n${token}-audited,audited,audited,system:masters\n`,
    // The audit log has the requests of the user `audited`, and no others.
    'audit.yaml': JSON.stringify({
      apiVersion: 'audit.k8s.io/v1',
      kind: 'Policy',
      omitStages: ['RequestReceived'],
      rules: [{ level: 'Request', users: ['audited'] }],
    }),
    'direct.kubeconfig': kubeconfigText(admin, { token }),
  });

  async function launch() {
    const daemon = startDaemon(dir, join(bin, 'kube-apiserver'), {
      'etcd-servers': etcd,
      'bind-address': '127.0.0.1',
      'advertise-address': '127.0.0.1',
      'endpoint-reconciler-type': 'none',
      'secure-port': port,
      'tls-cert-file': 'server.crt',
      'tls-private-key-file': 'server.key',
      'client-ca-file': 'ca.crt',
      'token-auth-file': 'users.csv',
      'audit-policy-file': 'audit.yaml',
      'audit-log-path': 'audit.log',
      'authorization-mode': 'RBAC',
      'service-account-issuer': 'https://kubernetes.default.svc',
      'service-account-key-file': 'tokens.key',
      'service-account-signing-key-file': 'tokens.key',
      'service-cluster-ip-range': '10.96.0.0/16',
      // The server picks ports at random. In its default range, it too often picks one that a test has just freed.
      'service-node-port-range': '30000-65535',
      // There is no kube-proxy, so webhooks are called at their endpoints.
      'enable-aggregator-routing': true,
      ...flags,
    });
    await daemon.until(async () => (await send(admin, 'GET', '/readyz')).status === 200);
    return daemon;
  }
  return { admin, etcd, daemon: await launch(), launch, kubeconfig: join(dir, 'direct.kubeconfig') };
}

/** Starts the controller manager and the scheduler, and gives the former's process ID. */
export function startControllers({ dir, bin }: Site, kubeconfig: string): number | undefined {
  const common = { kubeconfig, 'leader-elect': false, 'secure-port': 0, 'kube-api-qps': 500, 'kube-api-burst': 1000 };
  startDaemon(dir, join(bin, 'kube-scheduler'), common);
  return startDaemon(dir, join(bin, 'kube-controller-manager'), {
    ...common,
    'root-ca-file': 'ca.crt',
    'service-account-private-key-file': 'tokens.key',
    // A starved machine must not get its only node tainted and its pods evicted.
    'node-monitor-grace-period': '1h',
  }).pid;
}

export function controllerSwitches(pid: number | undefined, prefix: string[] = []): Started['controllers'] {
  const signal = (name: string) => [...prefix, 'sh', '-c', `kill -${name} ${pid}`];
  return { pause: signal('STOP'), resume: signal('CONT') };
}
