import { limit } from '../../util/signals.ts';
import { printable } from '../../util/text.ts';
import { isRich, usesColour } from '../colour.ts';
import { connect } from '../connect.ts';
import { EXIT, type Flags, type Host, print } from '../host.ts';
import { scanCluster } from './index.ts';
import { planOf } from './plan.ts';
import { commandFor, renderScan } from './text.ts';

type ScanFlags = Flags & { allNamespaces?: boolean; exitCode?: boolean; pendingFor: number };

/** A dead API's 503 would be tried again for half a minute. */
const DISCOVERY_MS = 15_000;
const CLEAR_LINE = '\r\u001b[K';
const PROGRESS_COLUMNS = 79;

export async function scan(host: Host, flags: ScanFlags): Promise<number> {
  const showsProgress = isRich(host, 'err');
  // Whatever else is written there takes the place of the progress line.
  const err = showsProgress ? { write: (text: string) => host.err.write(CLEAR_LINE + text) } : host.err;
  const { server, stop, namespace: current } = connect({ ...host, err }, flags);
  const namespace = flags.allNamespaces ? undefined : current;
  const result = await scanCluster({
    reader: server().client(stop),
    impatient: () => server().client(limit(stop, DISCOVERY_MS, 'Its API does not answer.')),
    namespace,
    pendingForMs: flags.pendingFor,
    progress: (doing) => showsProgress && err.write(printable(doing).slice(0, PROGRESS_COLUMNS)),
  });
  if (showsProgress) err.write('');

  const { findings, warnings, incomplete, releases, failure } = result;
  // A scan that could not look must not say that it found nothing.
  if (failure && findings.length === 0) throw failure;
  const { kubeconfig, context } = flags;
  const setting = { kubeconfig, context, namespace, colour: usesColour(host) };
  if (flags.output === 'plan') {
    host.out(planOf(findings, warnings, (it) => commandFor(it, setting)));
  } else {
    const listed = findings.map((it) => {
      const { group, kind, name, reason, message, next, mend } = it;
      const way = { next, command: commandFor(it, setting), planned: mend?.planned ?? false };
      return { group, kind, namespace: it.namespace, name, reason, message, ...way };
    });
    const json = { kind: 'Scan', namespace, releases, findings: listed, warnings, ...(incomplete && { incomplete }) };
    print(host, flags, json, () => renderScan(result, setting));
  }
  if (failure) throw failure;
  if (!flags.exitCode) return EXIT.succeeded;
  if (findings.length > 0) return EXIT.found;
  return incomplete ? EXIT.refused : EXIT.succeeded;
}
