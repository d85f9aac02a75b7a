// A replacement works only if the API server could call it, so each verdict is set beside the server's own.
import { X509Certificate } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:https';
import type { AddressInfo } from 'node:net';
import { json } from 'node:stream/consumers';
import type { V1Endpoint } from '@kubernetes/client-node';
import { expect } from 'vitest';
import { type Certificate, certificate } from '../support/certificates.ts';
import {
  type Api,
  api,
  cluster,
  createService,
  deployment,
  eventually,
  expectExit,
  onCleanup,
  outcomes,
  runPlan,
  secondApiServer,
  setEndpoint,
  test,
  unique,
  webhookConfiguration,
} from '../support/index.ts';
import { NOWHERE, podsIn, setReady } from '../support/paper-pods.ts';
import { configMap } from '../support/state.ts';

const CALLED = 'the webhook was called';

/** A webhook on loopback. It denies everything, which shows that it was called. */
async function serve({ cert, key }: Certificate): Promise<string> {
  const server = createServer({ cert, key }, async (request, answer) => {
    const review = (await json(request)) as { request: { uid: string } };
    const response = { uid: review.request.uid, allowed: false, status: { message: CALLED } };
    answer.setHeader('content-type', 'application/json').end(JSON.stringify({ ...review, response }));
  }).listen(0, '127.0.0.1');
  await once(server, 'listening');
  onCleanup(() => void server.close().closeAllConnections());
  return `https://127.0.0.1:${(server.address() as AddressInfo).port}`;
}

/** Makes an old configuration and its replacement for each client, and gives what a dry run says of each old one. */
async function verdicts(ns: string, on: Api, clients: Record<string, object>, step: object = {}) {
  const renamed: Record<string, string> = {};
  for (const [name, clientConfig] of Object.entries(clients)) {
    const webhook = {
      clientConfig,
      timeoutSeconds: 30,
      rules: [{ apiGroups: [''], apiVersions: ['v1'], operations: ['CREATE'], resources: ['configmaps'] }],
      objectSelector: { matchLabels: { [ns]: name } },
    };
    await on.create(webhookConfiguration('validating', `${ns}-new-${name}`, { webhook }));
    await on.create(webhookConfiguration('validating', `${ns}-${name}`, { service: { namespace: ns, name: 'old' } }));
    renamed[`${ns}-${name}`] = `${ns}-new-${name}`;
  }
  const plan = [{ deleteWebhookConfigurations: { renamed, type: 'validating' }, ...step }];
  const { report } = expectExit(await runPlan(ns, plan, { args: ['--dry-run'] }), 0);
  return Object.fromEntries(
    report.steps[0].objects.map((it) => [it.name.slice(ns.length + 1), it.outcome === 'deleted' ? 'goes' : it.message]),
  );
}

/** Why the API server rejects a request that goes to this client's webhook. */
const answerOf = (ns: string, on: Api, name: string) =>
  eventually(() =>
    on.create(configMap(on === api ? ns : 'default', unique('probe'), { labels: { [ns]: name } })).then(
      () => false as const,
      (error: Error) => error.message,
    ),
  );

test('the old one goes exactly when the API server can trust the replacement through its bundle', async ({ ns }) => {
  const server = 'IP:127.0.0.1';
  const [second, good, expired, early, pinned, stranger, nameless] = await Promise.all([
    secondApiServer(),
    certificate(),
    certificate({ from: -2, to: -1 }),
    certificate({ from: 1, to: 2 }),
    certificate({ server }),
    certificate({ server: 'DNS:other.test' }),
    certificate({ extensions: 'basicConstraints = CA:false' }),
  ]);
  const signedBy = async (issuer: Certificate) => serve(await certificate({ server, issuer }));
  const url = await signedBy(good);
  const cases: Record<string, [url: string, bundle: string, verdict: string]> = {
    good: [url, good.cert, 'goes'],
    rotated: [url, expired.cert + good.cert, 'goes'],
    'with-a-key': [url, `a comment\n${good.key}${good.cert}`, 'goes'],
    crlf: [url, good.cert.replaceAll('\n', '\r\n'), 'goes'],
    pinned: [await serve(pinned), pinned.cert, 'goes'],
    newline: [url, '\n', 'holds no certificate'],
    garbage: [url, '-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n', 'holds no certificate'],
    'cut-short': [url, good.cert.slice(0, -30), 'holds no certificate'],
    'encoded-twice': [url, btoa(good.cert), 'holds no certificate'],
    indented: [url, good.cert.replace(/^/gm, '  '), 'holds no certificate'],
    der: [url, new X509Certificate(good.cert).raw.toString('latin1'), 'holds no certificate'],
    key: [url, good.key, 'holds a private key'],
    expired: [await signedBy(expired), expired.cert, 'expired at'],
    early: [await signedBy(early), early.cert, 'is not valid before'],
    stranger: [await serve(stranger), stranger.cert, 'neither a CA nor a certificate for 127.0.0.1'],
    nameless: [await serve(nameless), nameless.cert, 'neither a CA nor a certificate for 127.0.0.1'],
    'no-authority': [await signedBy(nameless), nameless.cert, 'neither a CA nor a certificate for 127.0.0.1'],
  };
  const clients = Object.entries(cases).map(([name, [url, bundle]]) => [name, { url, caBundle: btoa(bundle) }]);

  const said = await verdicts(ns, second.api, Object.fromEntries(clients), { kubeconfig: second.kubeconfig });

  for (const [name, [, , verdict]] of Object.entries(cases)) {
    expect(said[name], name).toContain(verdict);
    expect(await answerOf(ns, second.api, name), name).toMatch(verdict === 'goes' ? CALLED : /x509|root certificates/);
  }
});

test('the old one stays when the API server finds no way through the Service', async ({ ns }) => {
  const service = (name: string, spec: object) =>
    api.create({ apiVersion: 'v1', kind: 'Service', metadata: { namespace: ns, name }, spec });
  await createService(ns, 'hooks');
  await api.patch(await createService(ns, 'metrics-only'), {
    spec: {
      ports: [
        { name: 'https', port: 443 },
        { name: 'webhook', port: 9443 },
      ],
    },
  });
  // Older API servers route by Endpoints, not by slices, and would only say that there is no such object.
  await api.create({
    apiVersion: 'v1',
    kind: 'Endpoints',
    metadata: { namespace: ns, name: 'metrics-only', labels: { 'endpointslice.kubernetes.io/skip-mirror': 'true' } },
    subsets: [{ addresses: [{ ip: '192.0.2.1' }], ports: [{ name: 'https', port: 443 }] }],
  });
  await service('external', { type: 'ExternalName', externalName: 'localhost' });
  const cases: Record<string, [service: object, verdict: string, answer: string]> = {
    absent: [{ name: 'absent' }, 'which does not exist', 'not found'],
    port: [{ name: 'hooks', port: 8443 }, 'no TCP port 8443 (it has 443)', 'no service port 8443'],
    endpoint: [{ name: 'metrics-only', port: 9443 }, 'no ready endpoint on port 9443', 'no endpoints available'],
    external: [{ name: 'external' }, 'is an ExternalName', 'unsupported service type'],
  };
  const clients = Object.entries(cases).map(([name, [to]]) => [
    name,
    { service: { namespace: ns, ...to }, caBundle: btoa(cluster.admin.ca) },
  ]);

  const said = await verdicts(ns, api, Object.fromEntries(clients));

  for (const [name, [, verdict, answer]] of Object.entries(cases)) {
    expect(said[name], name).toContain(verdict);
    // Only a server that routes to endpoints itself gives these answers.
    if (cluster.provider === 'local') expect(await answerOf(ns, api, name), name).toContain(answer);
  }
});

test('a headless Service, a UDP port and a bundle that is still to come all keep the old one', async ({ ns }) => {
  const ports = [{ name: 'https', port: 443 }];
  const metadata = (name: string) => ({ namespace: ns, name });
  await api.create({
    apiVersion: 'v1',
    kind: 'Service',
    metadata: metadata('headless'),
    spec: { clusterIP: 'None', ports },
  });
  await setEndpoint(ns, 'headless', true);
  await api.patch(await createService(ns, 'udp'), { spec: { ports: [{ ...ports[0], protocol: 'UDP' }] } });
  const url = 'https://hooks.example.test';
  const annotations = { 'cert-manager.io/inject-ca-from': `${ns}/hooks` };
  const cases: Record<string, [replacement: object, message: string]> = {
    headless: [{ service: metadata('headless') }, 'is headless'],
    udp: [{ service: metadata('udp') }, 'no TCP port 443'],
    injected: [{ url, caBundle: false, annotations }, 'has no CA bundle'],
    'in-cluster': [{ url: `https://hooks.${ns}.svc`, caBundle: false }, 'has no CA bundle'],
    public: [{ url, caBundle: false }, 'replaced by'],
  };
  const renamed = Object.fromEntries(Object.keys(cases).map((name) => [`${ns}-${name}`, `${ns}-new-${name}`]));
  for (const [name, [replacement]] of Object.entries(cases)) {
    await api.create(webhookConfiguration('mutating', `${ns}-${name}`, { service: metadata('old') }));
    await api.create(webhookConfiguration('mutating', `${ns}-new-${name}`, replacement));
  }

  const plan = [{ deleteWebhookConfigurations: { renamed, type: 'mutating', settle: '0s' }, timeout: '0s' }];
  const { report } = expectExit(await runPlan(ns, plan), 1);

  for (const [name, [, message]] of Object.entries(cases)) {
    expect(report.steps[0].objects.find((it) => it.name === `${ns}-${name}`)?.message).toContain(message);
  }
  expect(Object.values(outcomes(report)).filter((it) => it === 'failed/replacement-not-ready')).toHaveLength(4);
});

test('a Service that publishes its unready pods counts only once one of them is Ready', async ({ ns }) => {
  await api.create(deployment(ns, 'hooks', NOWHERE));
  const metadata = { namespace: ns, name: 'hooks' };
  const spec = { selector: { workload: 'hooks' }, ports: [{ port: 443 }], publishNotReadyAddresses: true };
  await api.create({ apiVersion: 'v1', kind: 'Service', metadata, spec });
  const [pod] = await podsIn(ns, 'hooks', 1);
  const published = (serving: boolean) =>
    eventually(async () => {
      const [slice] = await api.list('discovery.k8s.io/v1', 'EndpointSlice', { namespace: ns });
      return (slice?.endpoints as V1Endpoint[] | undefined)?.some(
        ({ conditions }) => conditions?.ready && conditions.serving === serving,
      );
    });
  // The configurations have no rules, so nothing is sent to this address.
  await api.patch(pod, { status: { podIP: '192.0.2.1', podIPs: [{ ip: '192.0.2.1' }] } }, { subresource: 'status' });
  await published(false);
  const [old, replacement] = [`${ns}-old`, `${ns}-new`];
  for (const name of [old, replacement])
    await api.create(webhookConfiguration('mutating', name, { service: metadata }));
  const step = { renamed: { [old]: replacement }, type: 'mutating', settle: '0s' };
  const plan = [{ deleteWebhookConfigurations: step, timeout: '0s' }];

  expect(expectExit(await runPlan(ns, plan), 1).report.steps[0].message).toContain('no ready endpoint');

  await setReady(pod, true);
  await published(true);
  expect(outcomes(expectExit(await runPlan(ns, plan), 0).report)).toEqual({ [old]: 'deleted/renamed' });
});
