import pino from 'pino';
import { kubernetesEvents } from '../../engine/kubernetes-events.ts';
import type { Runtime } from '../../engine/session.ts';
import { createApi } from '../../kube/api.ts';
import { createServer, type Server } from '../../kube/client.ts';
import { httpTransport } from '../../kube/http.ts';
import { type Connection, findConnection } from '../../kube/kubeconfig.ts';
import { formatDuration } from '../../util/duration.ts';
import { limit } from '../../util/signals.ts';
import type { Flags, Host } from './host.ts';
import { openTerminal } from './terminal.ts';

export type Connected = Runtime & { namespace: string };

export const deadline = (host: Host, { timeout }: Flags): AbortSignal =>
  limit(host.interrupted, timeout, `The run's timeout of ${formatDuration(timeout)} has passed.`);

/** Finds the cluster and starts the clock. It sends nothing. */
export function connect(host: Host, flags: Flags): Connected {
  const options = { level: flags.logLevel, base: undefined, formatters: { level: (level: string) => ({ level }) } };
  const terminal = host.isTerminal('err') ? openTerminal(host, flags) : undefined;
  const log = pino({ ...options, timestamp: pino.stdTimeFunctions.isoTime }, terminal?.log ?? host.err);
  const own = findConnection(flags, host.env);
  const serverAt = (connection: Connection): Server => {
    const network = connection.inCluster ? 'same' : 'other';
    return createServer(createApi(httpTransport(connection, host.err), log), own.inCluster ? network : undefined);
  };
  const servers = new Map<string | undefined, Server>([[undefined, serverAt(own)]]);
  const server = (kubeconfig?: string): Server => {
    const known = servers.get(kubeconfig) ?? serverAt(findConnection({ kubeconfig }, host.env));
    servers.set(kubeconfig, known);
    return known;
  };
  const record = kubernetesEvents({ server, log }, host.interrupted);
  return {
    server,
    log,
    // A pod's log has both streams, and Helm prints it to a person.
    isBrief: Boolean(terminal) || (own.inCluster && flags.output === 'text'),
    onEvent(event) {
      terminal?.show(event);
      return record(event);
    },
    stop: deadline(host, flags),
    dryRun: flags.dryRun ?? false,
    inPod: own.inCluster,
    namespace: flags.namespace ?? own.namespace,
  };
}
