// Helm takes its own global flags off a plugin's command line, and passes their values in the environment.
import { delimiter } from 'node:path';
import type { Driver } from '../../helm/storage.ts';
import { messageOf, UsageError } from '../../util/errors.ts';
import { parseNamespace } from '../../util/names.ts';
import type { Flags, Host } from '../common/host.ts';

export const HELM_PLUGIN = 'helm chartsweep';

/** By the value of HELM_DRIVER. chartsweep cannot read Helm's other drivers. */
const DRIVERS = new Map<string, Driver>([
  ['', 'secret'],
  ['secret', 'secret'],
  ['secrets', 'secret'],
  ['configmap', 'configmap'],
  ['configmaps', 'configmap'],
]);

function namespaceOf({ env }: Host): string {
  try {
    return parseNamespace(env.HELM_NAMESPACE || 'default');
  } catch (error) {
    throw new UsageError(`Helm's namespace ${messageOf(error)}.`);
  }
}

/** The flags with what Helm was told, if this is its plugin. */
export function withHelmSettings<F extends Flags & { storageDriver?: Driver }>(host: Host, flags: F): F {
  if (host.name !== HELM_PLUGIN) return flags;
  // Helm would take its namespace, and render a chart, in another context than the one that is worked on.
  if (flags.context) throw new UsageError('Helm does not know --context.', { hint: 'Use --kube-context.' });
  const { env } = host;
  return {
    ...flags,
    namespace: flags.namespace ?? namespaceOf(host),
    context: env.HELM_KUBECONTEXT || undefined,
    // It may have come from --kubeconfig, so a command that is printed has to name it.
    kubeconfig: env.KUBECONFIG && !env.KUBECONFIG.includes(delimiter) ? env.KUBECONFIG : undefined,
    storageDriver: flags.storageDriver ?? DRIVERS.get(env.HELM_DRIVER ?? ''),
    logLevel: env.HELM_DEBUG === 'true' && flags.logLevel === 'info' ? 'debug' : flags.logLevel,
    overrides: {
      server: env.HELM_KUBEAPISERVER,
      caFile: env.HELM_KUBECAFILE,
      serverName: env.HELM_KUBETLS_SERVER_NAME,
      insecure: env.HELM_KUBEINSECURE_SKIP_TLS_VERIFY === 'true',
      token: env.HELM_KUBETOKEN,
      user: env.HELM_KUBEASUSER,
      groups: env.HELM_KUBEASGROUPS ? env.HELM_KUBEASGROUPS.split(',') : undefined,
    },
  };
}
