// `run`, in a Job of the chart that removes its own account and roles afterwards.

import { type Exit, giveUpRights, identify, parseOwnObjects } from '../failure-watcher/own-objects.ts';
import { messageOf, Refusal, UsageError } from '../util/errors.ts';
import { follow, limit } from '../util/signals.ts';
import { connect } from './connect.ts';
import { EXIT, type Host } from './host.ts';
import { type PlanFlags, run } from './plan-commands.ts';

/** With the run's own tidying up, this fits in the pod's grace period. */
const REMOVAL_MS = 5000;

export async function runInJob(host: Host, flags: PlanFlags, path?: string): Promise<number> {
  if (!host.env.CHARTSWEEP_OWN_OBJECTS) return run(host, flags, path);
  const own = parseOwnObjects(host.env.CHARTSWEEP_OWN_OBJECTS);
  const { server, log } = connect(host, flags);
  const removal = follow(undefined);
  const client = server().client(removal.signal);
  let exit: Exit | undefined;
  const identified = identify(client, own, () => exit !== undefined);
  identified.catch(() => {});
  try {
    const code = await run(host, flags, path);
    exit = code === EXIT.failed ? 'retryable' : 'final';
    return code;
  } catch (error) {
    exit = error instanceof UsageError || error instanceof Refusal ? 'final' : 'retryable';
    throw error;
  } finally {
    const late = limit(undefined, REMOVAL_MS, 'The API server did not answer in time.');
    late.addEventListener('abort', () => removal.abort(late.reason));
    await identified
      .then((uids) => giveUpRights(client, own, uids, host.interrupted.aborted || !exit ? 'interrupted' : exit))
      .catch((error: unknown) => log.warn(`The Job's account and roles may be left. ${messageOf(error)}`));
  }
}
