// `unlessUsedBy`: a shared server is held only while none of its users is running.

import { refOfTarget, resultOf } from '../change/builders.ts';
import type { Change, Context, Decision, PendingResource, Target } from '../change/change.ts';
import type { Reader } from '../kube/client.ts';
import { concurrently } from '../kube/concurrently.ts';
import { describe, idOf } from '../kube/objects.ts';
import { keepMarkOn } from '../ownership/keep-marks.ts';
import type { HoldSpec } from '../resources/scope.ts';
import { type HoldStore, holdStoreReader, keyOfStore, refOfHold } from '../state/holds.ts';
import { listSome } from '../util/text.ts';
import { type Taking, takenIn, uidOf } from './claims.ts';
import { splitByKind } from './fields.ts';
import { heldFields } from './held-fields.ts';
import { isPaused } from './pauses.ts';
import { heldInVain, releasesIn } from './release.ts';
import type { Reach } from './servers.ts';
import { checkNoUsers } from './strictness.ts';
import { selectWorkloads } from './workloads.ts';

/** What the step itself stops is no user, even if the selection matches it. */
async function findUsers(
  context: Context,
  spec: HoldSpec,
  servers: Target[],
): Promise<{ running: Target[]; warnings: string[]; none: boolean }> {
  // Releases of one name in several namespaces may all use the server.
  const users = { ...spec, namesakes: true };
  const stopping = servers.filter(
    ({ object, found }) => !keepMarkOn(object, { ownOnly: found?.byName, scaling: true }),
  );
  const own = new Set(stopping.map(uidOf));
  const { counted, paused } = splitByKind(users);
  const [workloads, others] = await Promise.all([
    selectWorkloads(context, counted, users, ({ metadata }) => !own.has(metadata.uid)),
    heldFields.select(context, paused, users, ({ metadata }) => !own.has(metadata.uid)),
  ]);
  const found = new Set([...workloads.picked, ...others.picked].map(({ object }) => object.metadata.name));
  const missing = users.names?.filter((name) => !found.has(name)) ?? [];
  const what = found.size === 0 ? 'nothing' : missing.length > 0 && `no workload named ${listSome(missing)}`;
  return {
    running: [
      ...workloads.picked.filter(({ replicas }) => replicas > 0),
      ...others.picked.filter((it) => !isPaused(it)),
    ],
    none: found.size === 0,
    warnings: what ? [`unlessUsedBy matches ${what}. A user that does not exist counts as stopped.`] : [],
  };
}

/** Makes a decision to stop some servers depend on their users. The takings' hold stores were read before the users are. */
export async function unlessUsed(
  spec: HoldSpec,
  context: Context,
  takings: Taking[],
  stop: Decision,
): Promise<Decision> {
  const { unlessUsedBy } = spec;
  if (!unlessUsedBy) return stop;
  const servers = takings.flatMap(({ picked }) => picked);
  const uids = new Set(servers.map(uidOf));

  /** All users' claims while one is running, and a release that a user began while this step's write was on its way. */
  function givingBack(stores: HoldStore[], running: Target[], done: readonly Change[]): Reach[] {
    const { written } = takenIn(done);
    return stores.map((store) => ({
      store,
      starts: ({ uid }) => running.length > 0 && uids.has(uid),
      matches: ({ uid, releasedBy }, claim) => claim === releasedBy && claim.run === context.run && written.has(uid),
    }));
  }

  // A user that starts reads the holds after its count is back, and this reads the counts after the hold is taken.
  async function verify(reader: Reader, done: Change[]): Promise<PendingResource[]> {
    const places = new Map(
      done.flatMap(({ hold, op }) => (op === 'hold' ? [[keyOfStore(hold.store), hold.store] as const] : [])),
    );
    if (places.size === 0) return [];
    const left = (await stop.verify?.(reader, done)) ?? [];
    const stores = (
      await concurrently(places.values(), ({ namespace, name }) => holdStoreReader(reader).read(namespace, name))
    ).flat();
    const { running } = await findUsers({ ...context, reader }, unlessUsedBy as HoldSpec, servers);
    const vain = await heldInVain(reader, givingBack(stores, running, done), context);
    if (vain.length > 0 || spec.strict) return vain.length > 0 ? vain : left;
    const standing = new Set(
      stores.flatMap((store) =>
        store.content.holds.flatMap((hold) =>
          hold.holders.some(({ run }) => run === context.run) ? idOf(refOfHold(store, hold)) : [],
        ),
      ),
    );
    const message = 'one of its users has started since, which ended this hold';
    return left.map((it) => (standing.has(idOf(it)) ? it : { ...it, message, excused: true }));
  }

  const { running, warnings, none } = await findUsers(context, unlessUsedBy, servers);
  if (none && servers.length > 0 && context.done.length === 0) await checkNoUsers(unlessUsedBy, spec, context);
  const back = await releasesIn(
    context.reader,
    givingBack(
      takings.flatMap(({ stores }) => stores),
      running,
      context.done,
    ),
    { authority: context },
  );
  const findings = [...(stop.findings ?? []), ...back.findings];
  if (running.length === 0)
    return {
      ...stop,
      changes: [...(stop.changes ?? []), ...back.changes],
      findings,
      warnings: [...(stop.warnings ?? []), ...warnings],
      verify,
    };
  const message = `still used by ${listSome(running.map(refOfTarget).map(describe))}`;
  return {
    changes: back.changes,
    findings: [...findings, ...servers.map((server) => resultOf(server, 'kept', 'in-use', message))],
    warnings,
    strict: spec.strict,
    verify,
  };
}
