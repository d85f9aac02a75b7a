import type { V1ObjectMeta, V1ValidatingWebhook } from '@kubernetes/client-node';
import { api } from './api.ts';
import { cluster } from './cluster/facts.ts';
import { base64 } from './cluster/kubeconfig.ts';
import type { KubeObject, Manifest } from './objects.ts';

// Reserved for documentation (RFC 5737), so nothing ever answers there.
const NOWHERE = '192.0.2.1';

/** Gives a Service its one endpoint, or changes whether that is ready. No pod stands behind it. */
export function setEndpoint(namespace: string, name: string, ready: boolean): Promise<KubeObject> {
  return api.apply({
    apiVersion: 'discovery.k8s.io/v1',
    kind: 'EndpointSlice',
    metadata: { namespace, name, labels: { 'kubernetes.io/service-name': name } },
    addressType: 'IPv4',
    ports: [{ name: 'https', port: 443 }],
    endpoints: [{ addresses: [NOWHERE], conditions: { ready } }],
  });
}

export async function createService(namespace: string, name: string, { ready = true } = {}): Promise<KubeObject> {
  const spec = { ports: [{ name: 'https', port: 443 }] };
  const service = await api.create({ apiVersion: 'v1', kind: 'Service', metadata: { namespace, name }, spec });
  await setEndpoint(namespace, name, ready);
  return service;
}

export interface WebhookOptions
  extends Pick<V1ObjectMeta, 'labels' | 'annotations' | 'ownerReferences' | 'finalizers'> {
  service?: { namespace: string; name: string };
  url?: string;
  caBundle?: boolean;
  /** Merged over the webhook's fields. With `rules`, add a `namespaceSelector`: other tests share the cluster. */
  webhook?: Partial<V1ValidatingWebhook>;
}

/** A manifest with one webhook, which has no rules and so is never called. */
export function webhookConfiguration(type: 'mutating' | 'validating', name: string, options: WebhookOptions): Manifest {
  const { service, url, caBundle = true, webhook, ...metadata } = options;
  return {
    apiVersion: 'admissionregistration.k8s.io/v1',
    kind: type === 'mutating' ? 'MutatingWebhookConfiguration' : 'ValidatingWebhookConfiguration',
    metadata: { name, ...metadata },
    webhooks: [
      {
        name: 'hook.chartsweep.test',
        admissionReviewVersions: ['v1'],
        sideEffects: 'None',
        timeoutSeconds: 1,
        clientConfig: { service, url, caBundle: caBundle ? base64(cluster.admin.ca) : undefined },
        ...webhook,
      },
    ],
  };
}
