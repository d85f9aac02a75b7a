// Which of a release's revisions is the newest, which one a hook runs in, and which came before it.

import { concurrently } from '../kube/concurrently.ts';
import { unlessForbidden } from '../kube/status.ts';
import { Refusal } from '../util/errors.ts';
import type { Content } from './record.ts';
import { isReplayed, REACH, reachOf } from './storage.ts';
import { isUnderWay, type ReleaseStore, type Revision } from './store.ts';

export interface Head {
  newest: Revision;
  /** The revisions that are known to exist. Undefined when they could only be read by name. */
  all?: Revision[];
  /** False when a newer revision may hide behind a gap in the history. */
  proven: boolean;
}

export const FROZEN_REVISION =
  'A tool that renders the chart before Helm does, such as helmfile with patches, makes every revision look like the first. ' +
  'Set the chart value frozenRevision to true there.';

const ELSEWHERE = 'If these are the records of an earlier install, set storageNamespace or storageDriver.';

/** Nothing can be concluded from a history in which a status is missing. */
function withStatus(store: ReleaseStore, revision: Revision): Revision {
  if (revision.status === 'unknown') throw store.unreadable(revision.number, 'its status label is missing or unknown');
  return revision;
}

async function getAll(store: ReleaseStore, numbers: number[]): Promise<Revision[]> {
  const found = await concurrently(numbers, (number) => store.get(number));
  return found.flatMap((it) => (it ? withStatus(store, it) : []));
}

async function listHead(store: ReleaseStore): Promise<Head | undefined> {
  const all = (await store.history()).map((it) => withStatus(store, it));
  return all[0] && { newest: all[0], all, proven: true };
}

/** Helm trims the oldest records first, and spares only a deployed one. So no gap can follow any other. */
const isProvenBy = (newest: Revision, lastRead: number): boolean =>
  newest.number < lastRead && newest.status !== 'deployed';

/** The newest record from the rendered revision on, and the last number that was tried. */
async function newestByName(store: ReleaseStore, rendered: number): Promise<[Revision | undefined, number]> {
  const ahead = reachOf(store.storage, rendered)
    .filter((it) => it >= rendered)
    .reverse();
  let newest: Revision | undefined;
  let read = 0;
  while (read < ahead.length && !(newest && isProvenBy(newest, rendered + read - 1))) {
    // The first is read alone, since it settles the driver.
    const batch = ahead.slice(read, read + Math.max(1, read));
    newest = (await getAll(store, batch)).at(-1) ?? newest;
    read += batch.length;
  }
  return [newest, rendered + read - 1];
}

function stale({ storage: { release, revision, event } }: ReleaseStore, state: string): Refusal {
  const hint = isReplayed({ event })
    ? 'Helm has stored this hook with an earlier revision. Upgrade the release to renew it, or give Helm --no-hooks.'
    : revision === 1
      ? `${FROZEN_REVISION} ${ELSEWHERE}`
      : "The newest revision's own hook will run this step.";
  const message = `Revision ${revision} of release ${release} may not be the newest: ${state}.`;
  return new Refusal('stale-revision', message, { hint });
}

/** Finds the newest revision. Undefined when the release has no record here, or none within a hook's reach. */
export async function findHead(store: ReleaseStore): Promise<Head | undefined> {
  const { revision } = store.storage;
  if (revision === undefined) return listHead(store);
  const [newest, lastRead] = await newestByName(store, revision);
  if (!newest) return undefined;
  if (isProvenBy(newest, lastRead) && isUnderWay(newest)) return { newest, proven: true };
  try {
    return await listHead(store);
  } catch (error) {
    unlessForbidden(error);
    if (newest.number === lastRead) throw stale(store, `revision ${newest.number} exists`);
    if (newest.status === 'deployed') return { newest, proven: false };
    if (isReplayed(store.storage)) return { newest, proven: true };
    throw stale(store, `it is ${newest.status}`);
  }
}

/** A rollback copies its target's manifest, and with it the rollout Job that was rendered for that revision. */
async function hasRolloutJob(store: ReleaseStore, revision: Revision, rendered: number): Promise<boolean> {
  const flag = new RegExp(`--revision=${rendered}\\b`);
  return (await store.read(revision)).documents().some((text) => text.includes('--event=rollout') && flag.test(text));
}

/** Whether the newest revision is the one whose operation started a Job on this event. */
async function hasStarted(store: ReleaseStore, { newest, proven }: Head, rendered: number): Promise<boolean> {
  const { event = '' } = store.storage;
  // That Job is no hook, so Helm may have finished before it starts.
  if (event === 'rollout') return newest.number === rendered || hasRolloutJob(store, newest, rendered);
  if (!proven) return false;
  if (event.endsWith('-delete')) return newest.number === rendered || newest.status === 'uninstalling';
  if (event.endsWith('-rollback')) return newest.status === 'pending-rollback';
  return newest.number === rendered || (event.endsWith('-install') && newest.status === 'pending-install');
}

/**
 * The revision that a run belongs to. For a hook that is the one which Helm is working on, whatever number was rendered.
 * A run that is given no revision belongs to the newest. Undefined when there is no such record, and refused as
 * `stale-revision` when the records do not prove it.
 */
export async function findOwn(store: ReleaseStore): Promise<Head | undefined> {
  const { revision, event } = store.storage;
  if (revision === undefined) return listHead(store);
  // A person names the revision, and so does the watcher, which has followed the records.
  if (!event || event === 'failure') {
    const [named] = await getAll(store, [revision]);
    return named && { newest: named, proven: true };
  }
  const head = await findHead(store);
  if (!head || (await hasStarted(store, head, revision))) return head;
  const { number, status } = head.newest;
  throw stale(store, number === revision ? `it is ${status}` : `revision ${number} is ${status}`);
}

/** The revisions before the head's, newest first. By name they are read one by one, as far as the hook may. */
export async function* revisionsBefore(store: ReleaseStore, { newest, all }: Head): AsyncGenerator<Revision> {
  if (all) return yield* all.filter(({ number }) => number < newest.number);
  const { revision = newest.number, olderRevisions } = store.storage;
  const numbers = reachOf(store.storage, revision).filter((it) => it < newest.number);
  for (const number of numbers) yield* await getAll(store, [number]);
  const isComplete = olderRevisions ? olderRevisions.length < REACH.older : revision - REACH.back <= 1;
  if (isComplete || newest.status === 'pending-install') return;
  const listed = await listHead(store).catch((error: unknown) => {
    unlessForbidden(error);
    const none = `No revision of release ${store.storage.release} that this run may read is the deployed one`;
    throw new Refusal('no-record', `${none}. Roll back to that revision first, or let the run list Helm's records.`);
  });
  yield* (listed?.all ?? []).filter(({ number }) => number < newest.number && !numbers.includes(number));
}

/**
 * The revisions whose objects may still be serving while the newest is not fully applied. A rollback that fails marks
 * the revision before it as superseded, so none is deployed and any of those may serve.
 */
export async function findDeployed(store: ReleaseStore, head: Head): Promise<Revision[]> {
  const earlier: Revision[] = [];
  for await (const revision of revisionsBefore(store, head)) {
    if (revision.status === 'deployed' && !head.all) return [revision];
    earlier.push(revision);
  }
  const deployed = earlier.filter(({ status }) => status === 'deployed');
  return deployed.length > 0 ? deployed : earlier.filter(({ status }) => status === 'superseded').slice(0, REACH.back);
}

/** One install of a release. Its name comes back after an uninstall, and so may a revision's number. */
export interface Install {
  /** When it began, by Helm's clock, as Helm wrote it. No other install of the release has the same. */
  firstDeployed: string;
  /** Helm is still installing it. */
  isPending: boolean;
  /** The run's own record. */
  record: { revision: number; uid: string };
}

/** Undefined where no record is this run's, as under Argo CD, which may have taken a release over from Helm. */
export async function findInstall(store: ReleaseStore): Promise<Install | undefined> {
  const own = await findOwn(store).catch((error: unknown) => {
    if (!(error instanceof Refusal && error.reason === 'stale-revision')) throw error;
  });
  const firstDeployed = own && (await store.find(own.newest))?.info().firstDeployed;
  if (!own || !firstDeployed) return undefined;
  const { status, number: revision, uid } = own.newest;
  return { firstDeployed, isPending: status === 'pending-install', record: { revision, uid } };
}

interface Previous {
  revision: Revision;
  content: Content;
}

export const noRecord = (cause: string): Refusal =>
  new Refusal(
    'no-record',
    `"fromVersion" needs Helm's record of the release, and ${cause}. Go by an object's label instead, as in ` +
      'when: {exists: {resources: [deployments.apps], names: [NAME], chartVersion: "<2.0.0"}}.',
  );

/**
 * What this install had deployed before the run's `own` revision. Undefined on an install, and while no revision has
 * succeeded. A run that is given no revision gets the last one that was deployed.
 */
export async function findPrevious(store: ReleaseStore, own: Head): Promise<Previous | undefined> {
  const { newest } = own;
  if (newest.status === 'pending-install' || newest.status === 'uninstalled') return undefined;
  if (store.storage.revision === undefined && newest.status === 'deployed')
    return { revision: newest, content: await store.read(newest) };
  for await (const revision of revisionsBefore(store, own)) {
    if (revision.status !== 'deployed' && revision.status !== 'superseded') continue;
    const content = await store.read(revision);
    // Helm goes on from a deployed revision. After a success it is superseded, but so is that of an earlier install.
    if (revision.status === 'deployed') return { revision, content };
    const { unsuccessful, isFailedRollback, firstDeployed } = content.info();
    const installed = (await store.read(newest)).info().firstDeployed;
    if (installed && firstDeployed && installed !== firstDeployed) return undefined;
    // A rollback that fails marks the revision before it as superseded, even if that had failed too.
    if (!unsuccessful && !isFailedRollback) return { revision, content };
  }
  return undefined;
}
