import { builtIn } from '../kube/built-in.ts';
import type { Reader } from '../kube/client.ts';
import type { Configuration } from '../kube/objects.ts';
import { type Claimant, type Ownership, objectionToBackend, ours, unproven } from './index.ts';

interface OwnBackends {
  namespace: string;
  backend?: string;
  replacement?: Configuration;
  /** The step chose the configuration by more than `all`. */
  singledOut: boolean;
}

/** A Service as `namespace/name`, or else a host. A Service's own DNS name counts as the Service. */
export function backendOfHost(host: string): string {
  const [, name, namespace] = /^([^.]+)\.([^.]+)\.svc(\.cluster\.local)?\.?$/.exec(host) ?? [];
  return name ? `${namespace}/${name}` : host;
}

function backendsOf(configuration: Configuration | undefined): string[] {
  return (configuration?.webhooks ?? []).map(({ clientConfig: { service, url = '' } }) =>
    service ? `${service.namespace}/${service.name}` : backendOfHost(URL.canParse(url) ? new URL(url).hostname : ''),
  );
}

/** What the backends of a configuration prove. */
export async function proofByBackends(
  reader: Reader,
  configuration: Configuration,
  { namespace, backend, replacement, singledOut }: OwnBackends,
  claimant: Claimant,
): Promise<Ownership> {
  const own = new Set([...backendsOf(replacement), ...(backend ? [backendOfHost(backend)] : [])]);
  const backends = backendsOf(configuration);
  if (backends.length === 0) {
    return singledOut ? ours('it calls nobody') : unproven('it has no webhooks to show whose it is');
  }
  const unnamed = [...new Set(backends)].filter((it) => !it || !own.has(it));
  const others = unnamed.filter((it) => !it.startsWith(`${namespace}/`));
  const wayOut = 'if that is yours, name it in "backend"';
  if (others.length > 0) return unproven(`it calls ${others.join(', ')}, outside namespace ${namespace}; ${wayOut}`);
  // Other releases may share the namespace.
  for (const called of unnamed) {
    const address = { type: builtIn('services'), namespace, name: called.slice(namespace.length + 1) };
    const object = await reader.get(address, { metadataOnly: true });
    const objection = object && objectionToBackend({ type: address.type, object }, claimant);
    if (objection) return unproven(`it calls Service ${called} (${objection}); ${wayOut}`);
  }
  return ours('it calls only our own backends');
}
