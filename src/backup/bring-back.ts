// Brings one deleted object back.

import type { V1OwnerReference } from '@kubernetes/client-node';
import type { Change, Finding, PendingResource } from '../change/change.ts';
import { awaitsHandBack, type Create, unlike } from '../change/writes/create.ts';
import { CRDS, findBuiltIn } from '../kube/built-in.ts';
import type { Reader } from '../kube/client.ts';
import { concurrently } from '../kube/concurrently.ts';
import { movedTo } from '../kube/managed-fields.ts';
import { apiVersionOf, describe, groupOf, type KubeObject, type ResourceType } from '../kube/objects.ts';
import { inStorageVersion } from '../kube/versions.ts';
import { inProgress } from '../resources/conditions.ts';
import { isLeftToController, kindOf } from '../resources/index.ts';
import type { Creatable } from '../resources/kind.ts';
import type { Deleted } from '../state/backups.ts';
import { FIELD_STORE, type HolderEntry, holdStoreReader, keyOfPlace, placeOfKey } from '../state/holds.ts';
import { valueAt } from '../util/paths.ts';
import { listSome } from '../util/text.ts';
import { refOfSaved } from './reading.ts';
import { bindingOf } from './volumes.ts';

/** What is to become of one saved object. It has at most one of these. */
export type Reversal = { change?: Change; finding?: Finding; pending?: PendingResource };

/** What this same step brings back. */
export interface Returning {
  uids: Set<string>;
  has(resource: string, name: string): boolean;
  /** By UID, the holders that have not released a deleted object. */
  othersHolding: Map<string, string[]>;
  /** A dry run decides only once, so it takes them as already back. */
  assumed: boolean;
}

/** By UID, the holders of these deleted objects whose entries `count`. */
export async function holdersOf(
  reader: Reader,
  deleted: Deleted[],
  count: (entry: HolderEntry) => boolean,
): Promise<Map<string, string[]>> {
  const places = new Set(
    deleted.flatMap((saved) => {
      const { namespace } = saved.deleted.metadata;
      if (!namespace || whyLeftOut(saved)) return [];
      const isCounted = saved.heldFrom || valueAt(saved.deleted, ['spec', 'replicas']);
      return [keyOfPlace({ namespace, ledger: FIELD_STORE }), ...(isCounted ? [keyOfPlace({ namespace })] : [])];
    }),
  );
  const stores = await concurrently([...places].map(placeOfKey), ({ namespace, ledger }) =>
    holdStoreReader(reader).read(namespace, ledger),
  );
  const holders = new Map<string, string[]>();
  for (const hold of stores.flat().flatMap(({ content }) => content.holds)) {
    const others = hold.holders.filter(count).map(({ holder }) => holder);
    holders.set(hold.uid, [...new Set([...(holders.get(hold.uid) ?? []), ...others])]);
  }
  return holders;
}

/** Kubernetes' own controllers adopt whatever these select. */
const ADOPTING = /^(\w+\.apps|replicationcontrollers)$/;

const RE_CREATED = { outcome: 'restored', reason: 're-created', message: 're-created from the backup' } as const;

/** The server sets the rest of an object's metadata. */
const OWN_METADATA = ['name', 'generateName', 'namespace', 'labels', 'annotations', 'finalizers'];

export function creatable({ resource, deleted }: Deleted, ownerReferences: V1OwnerReference[]): Creatable {
  const { object, ...rest } = kindOf({ resource }).creatable?.(deleted) ?? { object: deleted };
  const kept = Object.entries(object.metadata).filter(([key]) => OWN_METADATA.includes(key));
  const metadata = { ...(Object.fromEntries(kept) as KubeObject['metadata']), ownerReferences };
  // The server ignores a status that has a subresource of its own. Any other is part of a custom resource's content.
  return { object: { ...object, metadata, status: findBuiltIn(resource) ? undefined : object.status }, ...rest };
}

/** A reference to an owner that is gone would have the object collected at once, so each follows its owner's name. */
async function liveOwners(reader: Reader, { metadata }: KubeObject): Promise<(V1OwnerReference | undefined)[]> {
  return concurrently(metadata.ownerReferences ?? [], async (owner) => {
    const type = await reader.typeOfKind(groupOf(owner.apiVersion), owner.kind);
    const live =
      type && (await reader.get({ type, namespace: metadata.namespace, name: owner.name }, { metadataOnly: true }));
    return live && { ...owner, uid: live.metadata.uid };
  });
}

/** Why a saved object is not to be created at all. */
export function whyLeftOut(saved: Deleted): Pick<Finding, 'reason' | 'message' | 'surprising'> | undefined {
  if (isLeftToController(saved, saved.deleted))
    return { reason: 'controlled', message: 'its controller makes its own pods' };
  const message = kindOf(saved).spent?.(saved.deleted);
  return message ? { reason: 'finished', message, surprising: true } : undefined;
}

function notInstalled(saved: Deleted, all: Returning): Reversal {
  const ref = refOfSaved(saved);
  const missing = { ...ref, reason: 'not-installed', message: `${saved.resource} is not installed` } as const;
  if (!all.has(CRDS, saved.resource)) return { finding: { ...missing, outcome: 'failed' } };
  return all.assumed ? { finding: { ...ref, ...RE_CREATED } } : { pending: { ...missing, status: 'InProgress' } };
}

/** A saved body goes to the collection that its `resource` names, in the version that it states. */
function isOfType({ apiVersion = '', kind }: KubeObject, type: ResourceType): boolean {
  return kind === type.kind && groupOf(apiVersion) === type.group && /^([^/]+\/)?[a-z][a-z\d-]*$/.test(apiVersion);
}

/** A new object of the same name is left as it is. The finding names the fields in which it differs. */
function existing(saved: Deleted, live: KubeObject): Finding {
  const isComparable = !whyLeftOut(saved) && live.apiVersion === saved.deleted.apiVersion;
  const fields = !isComparable
    ? []
    : unlike(live, creatable(saved, []).object, kindOf(saved).allocated?.(saved.deleted));
  const lacks = fields.length > 0 ? `, though ${listSome(fields)} is not as it was` : '';
  const message = `it exists again, and is left as it is${lacks}`;
  return { ...refOfSaved(saved), outcome: 'unchanged', reason: 'exists', message, surprising: fields.length > 0 };
}

/** The type in the version that an object was saved in, or in its storage version if that one is no longer served. */
async function typeFor(reader: Reader, served: ResourceType, version: string): Promise<ResourceType> {
  const [stored, saved] = [inStorageVersion(served), { ...served, version }];
  return [served.version, stored.version].includes(version) || (await reader.serves(saved)) ? saved : stored;
}

function inVersion(saved: Deleted, apiVersion: string): Deleted {
  const { apiVersion: earlier = '', metadata } = saved.deleted;
  const managedFields = movedTo(apiVersion, [earlier], metadata.managedFields ?? []) ?? metadata.managedFields;
  return { ...saved, deleted: { ...saved.deleted, apiVersion, metadata: { ...metadata, managedFields } } };
}

/** A re-created object waits for no owner, volume or holder. Helm's own creation would not either. */
export const ALONE: Returning = { uids: new Set(), has: () => false, othersHolding: new Map(), assumed: false };

export async function bringBack(reader: Reader, stored: Deleted, all: Returning): Promise<Reversal | 'never-deleted'> {
  const served = await reader.type(stored.resource);
  if (!served) return notInstalled(stored, all);
  if (!isOfType(stored.deleted, served)) {
    const message = `its backup is damaged: it is stored among ${stored.resource}, and is not of that type`;
    return { finding: { ...refOfSaved(stored), outcome: 'refused', reason: 'unreadable-state', message } };
  }
  const version = stored.deleted.apiVersion?.split('/').at(-1) ?? served.version;
  const type = await typeFor(reader, served, version);
  const isMoved = type.version !== version;
  const saved = isMoved ? inVersion(stored, apiVersionOf(type)) : stored;
  const { deleted, along, heldFrom } = saved;
  const { namespace, name, uid, managedFields, ownerReferences = [] } = deleted.metadata;
  const [kind, ref] = [kindOf(type), refOfSaved(saved)];
  const found = await reader.get({ type: served, namespace, name }, { metadataOnly: kind.secret });
  const remnant = found && kind.isRemnant?.(found) && found.metadata.uid !== uid ? found : undefined;
  const live = remnant ? undefined : found;
  const restoring = { op: 'revert' as const, type, ...RE_CREATED, stage: kind.creationStage };
  const strict = isMoved || !findBuiltIn(type.resource);
  const write: Create = { verb: 'create', managedFields, replicas: heldFrom, strict };
  const heldBy = (holders: string[] = []): Reversal | undefined => {
    const message = `it would start while ${listSome(holders)} holds it. Undo again once that hold has been released`;
    return holders.length > 0 ? { finding: { ...ref, outcome: 'failed', reason: 'held', message } } : undefined;
  };
  if (live && awaitsHandBack(live)) {
    const held = heldFrom ? heldBy(all.othersHolding.get(live.metadata.uid)) : undefined;
    if (held) return held;
    return { change: { ...restoring, object: { metadata: live.metadata }, write: { ...write, resumed: true } } };
  }

  if (live && !live.metadata.deletionTimestamp) {
    return live.metadata.uid === uid ? 'never-deleted' : { finding: existing(saved, live) };
  }
  const leftOut = whyLeftOut(saved);
  if (leftOut) return { finding: { ...ref, outcome: 'unchanged', ...leftOut } };
  const held = heldBy(all.othersHolding.get(uid));
  if (held) return held;

  const binding = live ? {} : await bindingOf(reader, saved, all);
  if (binding.obstacle) return { finding: { ...ref, outcome: 'failed', reason: 'unbound', message: binding.obstacle } };
  const owners = await liveOwners(reader, deleted);
  const awaited = ownerReferences.find((owner, index) => !owners[index] && all.uids.has(owner.uid) && !all.assumed);
  const first = awaited ? `its owner ${awaited.kind} ${awaited.name}` : binding.awaited;
  const why = live ? 'it is still being deleted' : first && `${first} comes back first`;
  const present = owners.filter((owner) => owner !== undefined);
  const { object, without, generated } = creatable(saved, present);
  const gone = ownerReferences.filter((owner, index) => !owners[index] && !all.uids.has(owner.uid));
  const lacks = [
    isMoved && `${version} is no longer served, so it is back in ${type.version}, with no conversion`,
    gone.length > 0 &&
      `its owner ${listSome(gone.map((it) => `${it.kind} ${it.name}`))} is gone, and no longer owns it`,
    saved.orphaning &&
      !ADOPTING.test(type.resource) &&
      'any dependents that it orphaned are not owned by it again, unless a controller adopts them',
    without && `it is back without ${without}`,
    along && `${along} went with it unsaved, and cannot be brought back`,
  ]
    .filter(Boolean)
    .join('; ');
  return {
    change: {
      ...restoring,
      ...(lacks && { message: `${RE_CREATED.message}; ${lacks}`, warning: `${describe(ref)}: ${lacks}.` }),
      object,
      write: { ...write, saved: deleted, generated, allocated: kind.allocated?.(deleted) },
      first: remnant ? { ...restoring, object: remnant, write: { verb: 'delete' }, interim: true } : binding.first,
      blockedBy: why ? { reason: 'blocked', ...inProgress(why) } : undefined,
    },
  };
}
