// Whether the API server could call a configuration's webhooks.

import { isIP } from 'node:net';
import type { V1Endpoint, V1EndpointSlice, V1ServiceSpec, V1ValidatingWebhook } from '@kubernetes/client-node';
import { builtIn, ENDPOINT_SLICES } from '../kube/built-in.ts';
import type { Reader } from '../kube/client.ts';
import { concurrently } from '../kube/concurrently.ts';
import type { Configuration, KubeObject } from '../kube/objects.ts';
import { flawInHandshake, flawOfBundle, isDiallable, type Socket } from './certificates.ts';

export interface Obstacle {
  /** The rest of a sentence that starts with the configuration's name. */
  why: string;
  /** Undefined when the obstacle is the whole configuration's. */
  webhook?: V1ValidatingWebhook;
  /** Some API servers could call it, and no client can see whether this one is among them. */
  unproven?: boolean;
}

type Slice = KubeObject & Pick<V1EndpointSlice, 'endpoints' | 'ports' | 'addressType'>;

interface Backend {
  name: string;
  service?: V1ServiceSpec;
  /** Where its ready endpoints listen, with the name of the Service's port. */
  ready: (Socket & { name: string })[];
}

/** A few servers are enough to show a wrong CA, and all of a large Service's would take long. */
const MOST_HANDSHAKES = 3;

/** With one of these, a controller has promised to fill the bundle in. */
const INJECTION = /^(cert-manager\.io\/inject-|service\.(alpha|beta)\.openshift\.io\/inject-cabundle$)/;
const IN_CLUSTER = /\.svc(\.cluster\.local)?\.?$/;

/** No stated readiness counts as ready. With `publishNotReadyAddresses`, `ready` is true of any pod, and the others tell. */
const isServing = ({ conditions: { ready, serving, terminating } = {} }: V1Endpoint): boolean =>
  ready !== false && serving !== false && !terminating;

function readySocketsOf({ addressType, endpoints, ports }: Slice): Backend['ready'] {
  // Nothing routes to an FQDN.
  const serving = addressType === 'FQDN' ? [] : (endpoints ?? []).filter(isServing).slice(0, MOST_HANDSHAKES);
  return (ports ?? []).flatMap(({ port, name }) =>
    port ? serving.map(({ addresses: [host = ''] }) => ({ host, port, name: name ?? '' })) : [],
  );
}

async function readBackend(reader: Reader, namespace: string, name: string): Promise<Backend> {
  const labels = `kubernetes.io/service-name=${name}`;
  const [service, ready] = await Promise.all([
    reader.get<KubeObject<V1ServiceSpec>>({ type: builtIn('services'), namespace, name }),
    reader.list(builtIn(ENDPOINT_SLICES), { namespace, labels }, readySocketsOf),
  ]);
  return { name: `${namespace}/${name}`, service: service?.spec, ready: ready.flat() };
}

function socketsOf({ service, ready }: Backend, port: number): Socket[] {
  const called = service?.ports?.find(({ protocol = 'TCP', ...it }) => protocol === 'TCP' && it.port === port);
  return ready.filter(({ name }) => name === (called?.name ?? ''));
}

function obstacleOfBackend(backend: Backend, port: number): Obstacle | undefined {
  const { name, service } = backend;
  const which = (what: string): Obstacle => ({ why: `calls Service ${name}, which ${what}` });
  const unproven = (what: string): Obstacle => ({ ...which(what), unproven: true });
  if (!service) return which('does not exist');
  if (service.type === 'ExternalName') return unproven('is an ExternalName, and has no endpoints to check');
  const open = (service.ports ?? []).filter(({ protocol = 'TCP' }) => protocol === 'TCP');
  const called = open.find((it) => it.port === port);
  if (!called) return which(`has no TCP port ${port} (it has ${open.map((it) => it.port).join(', ') || 'none'})`);
  if (socketsOf(backend, port).length === 0) return which(`has no ready endpoint on port ${port}`);
  if (service.clusterIP !== 'None') return undefined;
  return unproven('is headless, so only an API server with --enable-aggregator-routing can call it');
}

/** Where the API server calls a webhook. */
function calledAt({ clientConfig: { service, url = '' } }: V1ValidatingWebhook): Socket {
  if (service) return { host: `${service.name}.${service.namespace}.svc`, port: service.port ?? 443 };
  const { hostname = '', port = '' } = URL.canParse(url) ? new URL(url) : {};
  return { host: hostname.replace(/^\[|\]$/g, ''), port: Number(port || 443) };
}

function obstacleOfTrust(webhook: V1ValidatingWebhook, { metadata }: KubeObject, now: number): Obstacle | undefined {
  const { caBundle } = webhook.clientConfig;
  const { host } = calledAt(webhook);
  if (caBundle) {
    const flaw = flawOfBundle(caBundle, host, now);
    return flaw ? { why: `has a CA bundle for ${webhook.name} that ${flaw}` } : undefined;
  }
  // With no bundle the server trusts the public CAs, and they sign no name inside a cluster.
  const needed = IN_CLUSTER.test(host) || Object.keys(metadata.annotations ?? {}).some((key) => INJECTION.test(key));
  return needed ? { why: `has no CA bundle for ${webhook.name}` } : undefined;
}

/** Tries the servers that this pod can meet as the API server would. A public name may lead a pod to a proxy instead. */
async function obstacleOfServer(
  { network }: Reader,
  webhook: V1ValidatingWebhook,
  backend?: Backend,
): Promise<Obstacle[]> {
  const { caBundle } = webhook.clientConfig;
  const { host, port } = calledAt(webhook);
  const isReachable = backend ? network === 'same' : network && (IN_CLUSTER.test(host) || isIP(host));
  if (!caBundle || !isReachable) return [];
  const tried = (backend ? socketsOf(backend, port) : [{ host, port }]).filter(isDiallable).slice(0, MOST_HANDSHAKES);
  const flaw = (await Promise.all(tried.map((it) => flawInHandshake(it, host, caBundle)))).find(Boolean);
  return flaw ? [{ why: `calls a server for ${webhook.name} whose certificate ${flaw}`, webhook }] : [];
}

/**
 * At most one obstacle for each webhook. None means that the configuration works. It throws if it may not read a Service
 * or its endpoints. With `handshake`, a run in a pod also looks at each server's certificate.
 */
export async function obstaclesTo(
  reader: Reader,
  configuration: Configuration | undefined,
  { handshake = false } = {},
): Promise<Obstacle[]> {
  if (!configuration) return [{ why: 'does not exist' }];
  if (configuration.metadata.deletionTimestamp) return [{ why: 'is being deleted' }];
  if (!configuration.webhooks?.length) return [{ why: 'has no webhooks' }];

  const backends = new Map<string, Backend>();
  const obstacles: Obstacle[] = [];
  /** One webhook for each server and bundle. */
  const servers = new Map<string, V1ValidatingWebhook>();
  for (const webhook of configuration.webhooks) {
    const { service, caBundle } = webhook.clientConfig;
    const { host, port } = calledAt(webhook);
    let obstacle = obstacleOfTrust(webhook, configuration, reader.now());
    if (service && !obstacle) {
      const backend = backends.get(host) ?? (await readBackend(reader, service.namespace, service.name));
      backends.set(host, backend);
      obstacle = obstacleOfBackend(backend, port);
    }
    if (obstacle) obstacles.push({ ...obstacle, webhook });
    else servers.set(`${host} ${port} ${caBundle}`, webhook);
  }
  if (obstacles.length > 0 || !handshake) return obstacles;
  const distrusted = await concurrently(servers.values(), (webhook) =>
    obstacleOfServer(reader, webhook, webhook.clientConfig.service && backends.get(calledAt(webhook).host)),
  );
  return distrusted.flat();
}
