// `holds` lists what is held.
import { valueInWords } from '../holds/fields.ts';
import { listHolds, type StandingHold } from '../holds/observe.ts';
import { describe } from '../kube/objects.ts';
import { formatDuration } from '../util/duration.ts';
import { listSome } from '../util/text.ts';
import { connect } from './common/connect.ts';
import { EXIT, type Flags, type Host, print } from './common/host.ts';
import { table, toSeconds } from './common/report.ts';

type HoldsFlags = Flags & { allNamespaces?: boolean; olderThan?: number; exitCode?: boolean };

const COLUMNS = ['WORKLOAD', 'REPLICAS', 'STATE', 'HOLDER', 'SINCE', 'RUN', 'LIVE'];

function rowOf(hold: StandingHold): string[] {
  const { replicas, state, holder, since, run, live } = hold;
  const fields = hold.fields?.map(({ pointer, live, before }) => {
    return `${pointer}=${live === undefined ? '?' : valueInWords(live, 'set')} (was ${valueInWords(before, 'set')})`;
  });
  const now = fields ? listSome(fields, 3) : String(live ?? '-');
  return [describe(hold), String(replicas ?? '-'), state, holder, toSeconds(since), run, now];
}

export async function holds(host: Host, flags: HoldsFlags): Promise<number> {
  const { allNamespaces, olderThan } = flags;
  const { server, stop, log, namespace } = connect(host, flags);
  const reader = server().client(stop);
  const listed = await listHolds(reader, allNamespaces ? undefined : namespace);
  for (const warning of listed.warnings) log.warn(warning);
  // A hold whose age is unknown is listed too.
  const items = listed.holds.filter(({ since }) => !olderThan || !(reader.now() - Date.parse(since) < olderThan));
  const nothing = olderThan ? `Nothing has been held for longer than ${formatDuration(olderThan)}` : 'Nothing is held';
  const none = allNamespaces ? `${nothing}.` : `${nothing} in namespace ${namespace}. Add -A to look in all.`;
  const text = (): string => (items.length > 0 || !listed.isWhole ? table(COLUMNS, items.map(rowOf)) : none);
  print(host, flags, { kind: 'HoldList', holds: items }, text);
  if (flags.exitCode && items.length > 0) return EXIT.found;
  return listed.isWhole ? EXIT.succeeded : EXIT.failed;
}
