// From a pod, a replacement's server can be asked for its certificate.
import type { V1Pod } from '@kubernetes/client-node';
import { expect } from 'vitest';
import { certificate } from '../support/certificates.ts';
import { api, eventually, images, podSpec, podTest, webhookConfiguration } from '../support/index.ts';
import { runPod } from '../support/jobs.ts';

const SERVER = `process.on('SIGTERM', () => process.exit());
  require('net').createServer((socket) => socket.on('error', () => {})).listen(8445);
  const { CERT: cert, KEY: key } = process.env;
  require('tls').createServer({ cert, key }, (socket) => socket.on('error', () => {})).listen(8443);`;

podTest("a replacement whose bundle does not verify its server's certificate is not ready", async ({ ns }) => {
  const [authority, unrelated] = await Promise.all([certificate(), certificate()]);
  const own = await certificate({ server: `DNS:hooks.${ns}.svc`, issuer: authority });
  const container = {
    image: images.chartsweep,
    command: ['/nodejs/bin/node', '-e', SERVER],
    env: Object.entries({ CERT: own.cert, KEY: own.key }).map(([name, value]) => ({ name, value })),
    readinessProbe: { tcpSocket: { port: 8443 }, periodSeconds: 1 },
  };
  const metadata = { namespace: ns, name: 'hooks', labels: { app: 'hooks' } };
  const pod = await api.create({ apiVersion: 'v1', kind: 'Pod', metadata, spec: podSpec({ container }) });
  const ports = [
    { name: 'open', port: 443, targetPort: 8443 },
    { name: 'silent', port: 445, targetPort: 8445 },
    { name: 'closed', port: 444, targetPort: 8444 },
  ];
  for (const name of ['hooks', 'alias']) {
    const spec = { selector: metadata.labels, ports };
    await api.create({ apiVersion: 'v1', kind: 'Service', metadata: { namespace: ns, name }, spec });
  }
  await eventually(async () => {
    const slices = await api.list('discovery.k8s.io/v1', 'EndpointSlice', { namespace: ns });
    return slices.filter(({ endpoints }) => endpoints?.[0]?.conditions.ready).length === 2;
  });
  const to = (name: string, port = 443) => ({ service: { namespace: ns, name, port } });
  const url = `https://${(await api.get<V1Pod>(pod))?.status?.podIP}:8443/validate`;
  const cases: Record<string, [client: object, bundle: string, verdict: string]> = {
    right: [to('hooks'), unrelated.cert + authority.cert, 'replaced by'],
    pinned: [to('hooks'), own.cert, 'replaced by'],
    unrelated: [to('hooks'), unrelated.cert, 'does not verify'],
    'by-url': [{ url }, unrelated.cert, 'does not verify'],
    'other-name': [to('alias'), authority.cert, `is not for alias.${ns}.svc`],
    silent: [to('hooks', 445), authority.cert, 'has not shown in time'],
    'no-connection': [to('hooks', 444), unrelated.cert, 'replaced by'],
  };
  for (const [name, [client, bundle]] of Object.entries(cases)) {
    const webhook = { clientConfig: { ...client, caBundle: btoa(bundle) } };
    await api.create(webhookConfiguration('validating', `${ns}-new-${name}`, { webhook }));
    await api.create(webhookConfiguration('validating', `${ns}-${name}`, to('old')));
  }
  await api.create({
    apiVersion: 'rbac.authorization.k8s.io/v1',
    kind: 'ClusterRoleBinding',
    metadata: { name: ns },
    roleRef: { apiGroup: 'rbac.authorization.k8s.io', kind: 'ClusterRole', name: 'cluster-admin' },
    subjects: [{ kind: 'ServiceAccount', namespace: ns, name: 'default' }],
  });
  const renamed = Object.fromEntries(Object.keys(cases).map((name) => [`${ns}-${name}`, `${ns}-new-${name}`]));
  const plan = { steps: [{ deleteWebhookConfigurations: { renamed, type: 'validating' } }] };

  const { log } = await runPod(ns, {
    args: ['run', '--dry-run', '-o', 'json', '--log-level', 'silent'],
    env: [{ name: 'CHARTSWEEP_PLAN', value: JSON.stringify(plan) }],
  });

  const { objects } = JSON.parse(log).steps[0];
  for (const [name, [, , verdict]] of Object.entries(cases))
    expect(objects.find((it) => it.name === `${ns}-${name}`)?.message, name).toContain(verdict);
});
