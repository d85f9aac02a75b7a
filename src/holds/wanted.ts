// What a held object's release now asks for. Field managers cannot tell: a deployer that patches on the client writes
// nothing for a value that is there already, and one that creates an object owns the server's defaults too.

import type { Context, Target } from '../change/change.ts';
import { findOwn } from '../helm/history.ts';
import { isSameRelease, markedRelease } from '../helm/marks.ts';
import { storageOf } from '../helm/storage.ts';
import { releaseStore } from '../helm/store.ts';
import { groupOf, idOf, type KubeObject, refOf } from '../kube/objects.ts';
import { claimedRelease } from '../ownership/release.ts';
import { messageOf } from '../util/errors.ts';
import type { HookEvent } from '../util/events.ts';
import { manifestsIn } from '../util/manifests.ts';
import type { WantedReader } from './kind.ts';
import { lastApplied, type Workload } from './workloads.ts';

/** The events that follow the deployer's apply. */
export const APPLIED: HookEvent[] = ['rollout', 'post-install', 'post-upgrade', 'post-rollback'];

type Document = Partial<KubeObject> & { items?: Document[] };

/** A document that cannot be parsed says nothing. */
export function objectsIn(text: string): Document[] {
  try {
    return [...manifestsIn(Buffer.from(text))].flatMap((it) => (it as Document).items ?? (it as Document));
  } catch (error) {
    if (!(error instanceof SyntaxError)) throw error;
    return [];
  }
}

function objectsOfKind(documents: string[], kind: string, home: string): Map<string, KubeObject> {
  const objects = documents.flatMap((text) =>
    text.includes(kind) ? objectsIn(text).filter((it) => it?.kind === kind) : [],
  );
  return new Map(
    objects.map((object) => {
      const { name = '', namespace } = object.metadata ?? {};
      return [
        idOf({ group: groupOf(object.apiVersion), kind, namespace: namespace || home, name }),
        object as KubeObject,
      ];
    }),
  );
}

/** The record is read when the first object of the release is asked for. Without it, what was stopped comes back. */
export function wantedBy(context: Context): { wanted: WantedReader; warnings: string[] } {
  const { reader, release, namespace, event, run } = context;
  const warnings: string[] = [];
  const byKind = new Map<string, Map<string, KubeObject>>();
  let documents: Promise<string[]> | undefined;

  async function readDocuments(): Promise<string[]> {
    try {
      const store = releaseStore(reader, storageOf({}, context));
      const own = await findOwn(store);
      return own ? (await store.read(own.newest)).documents() : [];
    } catch (error) {
      warnings.push(`What release ${release} now sets is not known, so the recorded values count. ${messageOf(error)}`);
      return [];
    }
  }

  async function inManifest({ type, object }: Target): Promise<KubeObject | undefined> {
    documents ??= readDocuments();
    const texts = await documents;
    const objects = byKind.get(type.kind) ?? objectsOfKind(texts, type.kind, namespace);
    byKind.set(type.kind, objects);
    const ref = refOf(type, object);
    return objects.get(idOf({ ...ref, namespace: ref.namespace ?? namespace }));
  }

  const wanted: WantedReader = async (live, claim) => {
    const marked = markedRelease(live.object);
    const isOwn = marked
      ? Boolean(release) && isSameRelease(marked, { name: release ?? '', namespace })
      : Boolean(release) && claimedRelease(live) === release && live.object.metadata.namespace === namespace;
    const isApplied = isOwn && APPLIED.some((it) => it === event) && claim?.run !== run;
    if (claim && !isApplied) return undefined;
    const object = marked
      ? isOwn && event && !event.endsWith('-delete') && (await inManifest(live))
      : ((live as Workload).applied ?? lastApplied(live.object));
    return object ? { object, isApplied } : undefined;
  };
  return { wanted, warnings };
}
