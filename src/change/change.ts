// What passes between an action and the engine.

import type { Client, Reader } from '../kube/client.ts';
import type { ListOptions } from '../kube/listing.ts';
import type { KubeObject, Ref, ResourceType } from '../kube/objects.ts';
import type { Ownership } from '../ownership/index.ts';
import type { ResourceStatus } from '../resources/conditions.ts';
import type { Scope } from '../resources/scope.ts';
import type { HoldEdit, Holder, HoldStoreReader, Place } from '../state/holds.ts';
import type { Reason } from '../util/reasons.ts';
import type { ObjectResult, Outcome } from './report.ts';
import type { Write } from './writes/index.ts';

export interface Context extends Scope {
  run: string;
  /** When the run started, to the millisecond. */
  startedAt: string;
  reader: Reader;
  /** Reads the run's own API server, where its history and backups are. Without it, `reader` does. */
  home?: Reader;
  /** The step's own, if it works on another API server. */
  kubeconfig?: string;
  stores: HoldStoreReader;
  /** Where runs of this namespace took holds on this API server, and who may still have some. */
  heldPlaces?(): Promise<(Place & { holders: Holder[]; plan?: string })[]>;
  /** What this step has changed so far. An action is asked again after a conflict and while it waits. */
  done: readonly Change[];
  /** The run is past its deadline or has had SIGTERM, and is only tidying up. */
  ending: boolean;
  /** Stands in for the file system where the run's files are not this machine's. */
  readFile?(path: string): Promise<Buffer>;
}

export interface Target {
  type: ResourceType;
  object: KubeObject;
  /** How the object was found. The guards trust a name most. */
  found?: {
    byName?: boolean;
    pinned?: boolean;
    byAll?: boolean;
    acrossNamespaces?: boolean;
    release?: string;
    listed?: Listed;
  };
}

/** The list that an object came from, and how many objects that had. */
export interface Listed {
  options: ListOptions;
  count: number;
}

/** A reason against a change. The step's `allow` can waive it, if it is one that guards have. */
export interface Objection {
  reason: Reason;
  message: string;
}

/** What every change has. */
interface ChangeBase extends Target {
  outcome: Outcome;
  reason: Reason;
  message: string;
  /** What the step warns of once the change has been made. */
  warning?: string;
  /** Why the change must wait. */
  blockedBy?: ResourceStatus & { reason: Reason };
  /** It only clears the way: the action is asked again afterwards. */
  interim?: boolean;
  /** What the step will have to do after it, for a dry run to report. */
  entails?: ObjectResult[];
  /** A change to make just before this one, and only with it. */
  first?: Change;
  /** Lower stages are written first. Only what puts something back overtakes one that has met a conflict. */
  stage?: number;
  /** What speaks against a CRD's new definition. */
  objections?: Objection[];
}

/** What the guards need to know of a deletion or an edit. */
interface Evidence {
  /** Whose the object is. Undefined when the step's selection is the authority. */
  ownership?: Ownership;
  /** Set when the action inferred that the object is left over. It names the one owner that is no objection. */
  inferred?: { ownerUid?: string };
  /** What uses the object, or goes with it. The engine finds these for a deletion. */
  neighbours?: Neighbours;
  /** The finalizers that it removes, now or once their controller has had its time. */
  finalizers?: string[];
  /** Why no backup can be stored. */
  unsaveable?: string;
  /** What other objects would lose by it, which no backup holds. */
  loses?: string;
}

type Without<T> = { [Key in keyof T]?: undefined };

/** A write that has yet to be given its `op`: the same patch may be an edit, a hold or a revert. */
export interface Patch extends ChangeBase {
  write: Write;
}

export type Deletion = Patch & Evidence & { op: 'delete'; hold?: undefined };
export type Edit = Patch & Evidence & { op: 'edit'; hold?: undefined };
/** It has no write when only the hold's record changes. */
export type HoldChange = ChangeBase & Without<Evidence> & { op: 'hold'; hold: HoldEdit; write?: Write };
export type Release = Omit<HoldChange, 'op'> & { op: 'release' };
/** `prepare` readies an object for the workload that is to take it over. It takes nothing away, and is not saved. */
export type Addition = Patch & Without<Evidence> & { op: 'create' | 'revert' | 'prepare'; hold?: undefined };
export type Change = Deletion | Edit | HoldChange | Release | Addition;

export const takesHold = (change: Change): change is HoldChange => change.op === 'hold';

/** The guards judge what takes something away. What adds or puts back passes them by. */
export function isGuarded({ op }: Change): boolean {
  switch (op) {
    case 'delete':
    case 'edit':
    case 'hold':
      return true;
    case 'release':
    case 'create':
    case 'revert':
    case 'prepare':
      return false;
  }
}

/** Something that is not yet as it should be. */
export interface PendingResource extends Ref, ResourceStatus {
  reason: Reason;
  /** From `verify`: the action has a change that mends it, so it is asked again. */
  mendable?: boolean;
  /** It is not waited for, and becomes a warning. */
  excused?: boolean;
}

/** A result that needs no write. A `surprising` one is named in a warning too. */
export type Finding = ObjectResult & { surprising?: boolean };

export interface Decision {
  changes?: Change[];
  findings?: Finding[];
  /** While there are any, the action is asked again. */
  pending?: PendingResource[];
  warnings?: string[];
  /** Why the wanted set looks like a mistake. */
  empty?: string;
  /** Refuse it if an object is kept or absent. */
  strict?: boolean;
  /** If a guard keeps one object, no change is made. */
  allOrNothing?: boolean;
  /** Ask the action again after all the writes, or after the first alone. By default the step goes on to verify. */
  next?: 'decide-again' | 'one-at-a-time';
  /** How long after deleting to look again for re-created objects. */
  settleMs?: number;
  /** Called last thing before the writes. False means: decide again. */
  stillValid?(reader: Reader): Promise<boolean>;
  /** Polled after the writes until nothing is left. The executor verifies deletions itself. */
  verify?(reader: Reader, done: Change[]): Promise<PendingResource[]>;
  /** Objects that were made anew after the plan had deleted them. Each gets a Kubernetes Event. */
  recreated?: Target[];
  /** Tidies chartsweep's own state, once nothing is left. */
  conclude?(client: Client, done: Change[]): Promise<void>;
}

/** Something that would break without the object. */
export interface User {
  /** How it depends on the object, such as `CronJob shop/report uses it`. */
  why: string;
  /** UIDs: its own, its sole owner's, and so on. If one of them is deleted, it needs the object no longer. */
  lineage: string[];
  /** Nor does it if all of these are deleted, since it then goes by cascade. */
  causes?: string[];
  /** The API server calls the object for it, so it has to be deleted first. */
  calls?: boolean;
}

/** An object that the garbage collector would delete too, and that a guard protects. */
export interface Dependent extends Ref {
  holdsData?: boolean;
  keepMark?: string;
  /** It goes only if all of these are deleted, by UID. */
  causes?: string[];
  /** The step has selected it too, and this guard keeps it. */
  keptFor?: 'keep' | 'in-use';
  /** An owner between the two that cannot be read. With it, the object only may be a dependent. */
  unreadOwner?: Ref & { resource?: string };
}

/** An object that the garbage collector deletes once all of its `causes`, by UID, are deleted. */
export interface Along {
  ref: Ref;
  uid: string;
  causes: string[];
}

/** What the guards know of the objects around one that is to be deleted. */
interface Neighbours {
  users: User[];
  dependents: Dependent[];
  along?: Along[];
  /** What the garbage collector would delete too, and no controller would make again. */
  uncontrolled?: { type: ResourceType; ref: Ref; uid: string }[];
}
