// `forget` clears a `once` marker, so that its step runs again.
import { clearMarkers, loadMarkers, type SuccessFilter, successesOf } from '../state/markers.ts';
import { Refusal, UsageError } from '../util/errors.ts';
import { meantBy, printable } from '../util/text.ts';
import { connect } from './common/connect.ts';
import { EXIT, type Flags, type Host, print } from './common/host.ts';

export async function forget(host: Host, flags: Flags, marker = ''): Promise<number> {
  const [plan, step, extra] = marker.split('/');
  if (!plan || !step || extra !== undefined)
    throw new UsageError(`"${marker}" is not PLAN_NAME/STEP. "chartsweep history" lists the markers.`);
  const { server, stop, namespace, dryRun } = connect(host, flags);
  const client = server().client(stop);
  const matches: SuccessFilter = (it, { copy }) => it.step === step && [it.plan, copy].includes(plan);
  const { markers } = (await loadMarkers(client, namespace)).content;
  const found = markers.some((it) => successesOf(it).some((done) => matches(it, done)));
  if (found && !dryRun) await clearMarkers(client, namespace, matches);
  const meant = meantBy(marker, found ? [] : markers.map((it) => `${it.plan}/${it.step}`));
  if (meant) throw new Refusal('not-found', `Namespace ${namespace} has no marker ${marker}. Did you mean "${meant}"?`);
  const text = found
    ? `${dryRun ? 'Would forget' : 'Forgot'} ${marker}: the next run performs it.`
    : `Namespace ${namespace} has no marker ${marker}. "chartsweep history" lists those that it has.`;
  print(host, flags, { kind: 'Forgotten', plan, step, found, dryRun }, () => printable(text));
  return EXIT.succeeded;
}
