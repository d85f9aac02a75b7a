// What the run's release says of the objects that a step holds.

import type { Context, Target } from '../change/change.ts';
import { select } from '../change/select.ts';
import { findOwn, findPrevious, revisionsBefore } from '../helm/history.ts';
import { isSameRelease, markedRelease } from '../helm/marks.ts';
import type { Content } from '../helm/record.ts';
import { type Run, storageOf } from '../helm/storage.ts';
import { type ReleaseStore, type Revision, releaseStore } from '../helm/store.ts';
import type { Reader } from '../kube/client.ts';
import { concurrently, remembered } from '../kube/concurrently.ts';
import { groupOf, idOf, type KubeObject, type Ref, type ResourceType, refOf } from '../kube/objects.ts';
import { hasStatus } from '../kube/status.ts';
import { findApplication, findDeployer } from '../ownership/deployer.ts';
import { claimedRelease } from '../ownership/release.ts';
import { applicationOf } from '../ownership/trackers.ts';
import type { HoldSpec } from '../resources/scope.ts';
import { loadHistory } from '../state/history.ts';
import { messageOf, Refusal } from '../util/errors.ts';
import type { HookEvent } from '../util/events.ts';
import type { WantedReader } from './kind.ts';
import { lastApplied, type Workload } from './workloads.ts';

/** Whether the run's release has been deployed, and what its manifests have. */
interface Deployed {
  isDeployed: boolean;
  /** For the new revision and then the deployed one, the objects whose text has one of these words. */
  objectsWith(words: string[]): Promise<KubeObject[][]>;
  /** The same for the revisions that the deployed one has superseded, newest first. */
  olderWith(words: string[]): Promise<KubeObject[][]>;
}

export const withoutRecords = (isDeployed: boolean): Deployed => ({
  isDeployed,
  objectsWith: async () => [],
  olderWith: async () => [],
});

function objectsOf(store: ReleaseStore, revisions: Revision[], words: string[]): Promise<KubeObject[][]> {
  const hasWord = (text: string): boolean => words.some((word) => text.includes(word));
  return concurrently(revisions, async (revision) => (await store.read(revision)).objects(hasWord), 1);
}

export function unlessUnreadable(error: unknown): 'unreadable' {
  if (!hasStatus(error, 403) && !(error instanceof Refusal)) throw error;
  return 'unreadable';
}

/** Where no record can be read, a Job of Helm's or a revision above 1 shows that this is an upgrade. */
async function underHelm(context: Context, isHelmsJob: boolean): Promise<Deployed> {
  const store = releaseStore(context.reader, storageOf({}, context));
  const head = await findOwn(store).catch(unlessUnreadable);
  if (!head) return withoutRecords(isHelmsJob || (context.revision ?? 1) > 1);
  if (head === 'unreadable') return withoutRecords(isHelmsJob || context.revision !== 1);
  const { newest } = head;
  // A preview has the new revision even where it may read no other.
  const previous = newest.status === 'deployed' ? undefined : await findPrevious(store, head).catch(unlessUnreadable);
  const revisions = typeof previous === 'object' ? [newest, previous.revision] : [newest];
  return {
    isDeployed: newest.status === 'deployed' || previous !== undefined,
    objectsWith: (words) => objectsOf(store, revisions, words),
    async olderWith(words) {
      const older: Revision[] = [];
      const read = async (): Promise<KubeObject[][]> => {
        for await (const it of revisionsBefore(store, head))
          if (it.status === 'superseded' && it.number < (revisions[1]?.number ?? 0)) older.push(it);
        return objectsOf(store, older, words);
      };
      const found = await read().catch(unlessUnreadable);
      return found === 'unreadable' ? [] : found;
    },
  };
}

/** Argo CD runs the same hooks on every sync. There has been an earlier sync if it has left objects, or a later hook has run. */
async function hasSynced(spec: HoldSpec, types: ResourceType[], context: Context): Promise<boolean> {
  const application = await findApplication(context, context.release);
  const { picked } = await select(context, {
    // By its last hook, even the first sync has made them.
    resources: types.flatMap((it) => (it.namespaced && context.event === 'pre-upgrade' ? it.resource : [])),
    selection: { ...spec, selector: undefined, release: undefined, all: true },
    metadataOnly: true,
    pick: (target) => (application && applicationOf(target)?.title === application.title) || undefined,
  });
  if (picked.length > 0) return true;
  const history = await loadHistory(context.reader, context.namespace);
  const signs = context.event === 'pre-upgrade' ? ['rollout', 'post-install', 'post-upgrade'] : ['post-upgrade'];
  return history.content.runs.some(
    ({ run, plan, event = '' }) => run !== context.run && plan === context.plan && signs.includes(event),
  );
}

export async function findDeployed(spec: HoldSpec, types: ResourceType[], context: Context): Promise<Deployed> {
  const { reader, namespace, job } = context;
  const deployer = job && (await findDeployer(reader, namespace, job));
  return deployer === 'argocd'
    ? withoutRecords(await hasSynced(spec, types, context))
    : underHelm(context, deployer === 'helm');
}

export async function readOwnRecord(reader: Reader, run: Run): Promise<Content | undefined> {
  const store = releaseStore(reader, storageOf({}, run));
  const own = await findOwn(store);
  return own && store.read(own.newest);
}

/** The events that follow the deployer's apply. */
export const APPLIED: HookEvent[] = ['rollout', 'post-install', 'post-upgrade', 'post-rollback'];

/**
 * Tells what a held object's release now asks for. Field managers cannot: a deployer that patches on the client writes
 * nothing for a value that is there already, and one that creates an object owns the server's defaults too.
 * Helm's record is read on first use. If it cannot be, the recorded values count.
 */
export function wantedBy(context: Context): { wanted: WantedReader; warnings: string[] } {
  const { reader, release, namespace, event, run } = context;
  const warnings: string[] = [];
  const byKind = new Map<string, Promise<Map<string, KubeObject>>>();
  let record: Promise<Content | undefined> | undefined;
  const idIn = (ref: Ref): string => idOf({ ...ref, namespace: ref.namespace || namespace });

  async function objectsOfKind(kind: string): Promise<Map<string, KubeObject>> {
    try {
      record ??= readOwnRecord(reader, context);
      const objects = (await record)?.objects((text) => text.includes(kind)) ?? [];
      return new Map(objects.map((it) => [idIn(refOf({ group: groupOf(it.apiVersion), kind: it.kind }, it)), it]));
    } catch (error) {
      warnings[0] = `What release ${release} now sets is not known, so the recorded values count. ${messageOf(error)}`;
      return new Map();
    }
  }

  async function inManifest({ type, object }: Target): Promise<KubeObject | undefined> {
    const objects = await remembered(byKind, type.kind, () => objectsOfKind(type.kind));
    return objects.get(idIn(refOf(type, object)));
  }

  const wanted: WantedReader = async (live, entry) => {
    const marked = markedRelease(live.object);
    const isOwn = marked
      ? Boolean(release) && isSameRelease(marked, { name: release ?? '', namespace })
      : Boolean(release) && claimedRelease(live) === release && live.object.metadata.namespace === namespace;
    const isApplied = isOwn && APPLIED.some((it) => it === event) && entry?.run !== run;
    if (entry && !isApplied) return undefined;
    const object = marked
      ? isOwn && event && !event.endsWith('-delete') && (await inManifest(live))
      : ((live as Workload).applied ?? lastApplied(live.object));
    return object ? { object, isApplied } : undefined;
  };
  return { wanted, warnings };
}
