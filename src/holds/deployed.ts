// Whether the run's release has been deployed, and what its manifests have.

import type { Context } from '../change/change.ts';
import { select } from '../change/select.ts';
import { findOwn, revisionsBefore } from '../helm/history.ts';
import { findPrevious } from '../helm/previous.ts';
import { storageOf } from '../helm/storage.ts';
import { type ReleaseStore, type Revision, releaseStore } from '../helm/store.ts';
import { concurrently } from '../kube/concurrently.ts';
import type { KubeObject, ResourceType } from '../kube/objects.ts';
import { hasStatus } from '../kube/status.ts';
import { findApplication, findDeployer } from '../ownership/deployer.ts';
import { applicationOf } from '../ownership/trackers.ts';
import type { HoldSpec } from '../resources/scope.ts';
import { loadHistory } from '../state/history.ts';
import { Refusal } from '../util/errors.ts';
import { manifestsIn } from '../util/manifests.ts';

/** What the deployer shows of the run's release. */
export interface Deployment {
  isDeployed: boolean;
  /** For the new revision and then the deployed one, the objects whose text has one of these words. */
  objectsWith(words: string[]): Promise<KubeObject[][]>;
  /** The same for the revisions that the deployed one has superseded, newest first. */
  olderWith(words: string[]): Promise<KubeObject[][]>;
}

export const withoutRecords = (isDeployed: boolean): Deployment => ({
  isDeployed,
  objectsWith: async () => [],
  olderWith: async () => [],
});

function objectsIn(document: string): KubeObject[] {
  try {
    const values = [...manifestsIn(Buffer.from(document))] as (KubeObject & { items?: KubeObject[] })[];
    return values.flatMap((it) => it.items ?? it).filter((it) => it?.metadata?.name);
  } catch (error) {
    if (!(error instanceof SyntaxError)) throw error;
    return [];
  }
}

async function objectsOf(store: ReleaseStore, revisions: Revision[], words: string[]): Promise<KubeObject[][]> {
  const read = async (revision: Revision): Promise<KubeObject[]> =>
    (await store.read(revision))
      .documents()
      .filter((text) => words.some((word) => text.includes(word)))
      .flatMap(objectsIn);
  return concurrently(revisions, read, 1);
}

export function unlessUnreadable(error: unknown): 'unreadable' {
  if (!hasStatus(error, 403) && !(error instanceof Refusal)) throw error;
  return 'unreadable';
}

/** Where no record can be read, Helm's own hook or a later revision shows an upgrade. */
async function underHelm(context: Context, isHelmsJob: boolean): Promise<Deployment> {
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

/** Argo CD runs the same hooks on every sync. One has been before if it has left objects, or a later hook has run. */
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

export async function findDeployment(spec: HoldSpec, types: ResourceType[], context: Context): Promise<Deployment> {
  const { reader, namespace, job } = context;
  const deployer = job && (await findDeployer(reader, namespace, job));
  return deployer === 'argocd'
    ? withoutRecords(await hasSynced(spec, types, context))
    : underHelm(context, deployer === 'helm');
}
