import { statusOf } from '../../change/report.ts';
import { MAX_RENDERED_BYTES } from '../../helm/rendered.ts';
import type { HookEvent } from '../../util/events.ts';
import { connect } from '../common/connect.ts';
import { EXIT, type Flags, type Host, painter, print, usesColour } from '../common/host.ts';
import { readInput } from '../common/input.ts';
import { lookAhead, releaseIn } from './index.ts';
import { readHelmsOutput } from './jobs.ts';
import { renderPreview } from './text.ts';

export async function preview(host: Host, flags: Flags & { event?: HookEvent }, path?: string): Promise<number> {
  const { bytes, source } = await readInput(host, path, MAX_RENDERED_BYTES);
  const input = readHelmsOutput(bytes, source);
  const { namespace } = releaseIn(input, flags.namespace);
  const connected = connect(host, flags);
  // The preflights' own lines would read as if runs were under way, and the result has all that they say.
  const log = connected.log.child({}, { level: ['trace', 'debug'].includes(flags.logLevel) ? 'debug' : 'silent' });
  const outlook = await lookAhead(input, namespace ?? connected.namespace, flags.event, { ...connected, log });
  // An uninstall that would be blocked is no reason to hold back an upgrade.
  const decisive = outlook.runs.filter(
    ({ operation }) => operation === (flags.event ? outlook.runs[0]?.operation : outlook.operation),
  );
  const status = statusOf(decisive.flatMap(({ steps }) => steps));
  print(host, flags, { kind: 'Preview', status, ...outlook }, () =>
    renderPreview(outlook, decisive, status, painter(usesColour(host))),
  );
  return EXIT[status];
}
