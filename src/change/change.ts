// What passes between an action and the engine.

import type { Client, Reader } from '../kube/client.ts';
import type { ListOptions } from '../kube/listing.ts';
import type { KubeObject, Ref, ResourceType } from '../kube/objects.ts';
import type { Ownership } from '../ownership/verdict.ts';
import type { Scope } from '../resources/scope.ts';
import type { HoldEdit, Holder, HoldStoreReader, Place } from '../state/holds.ts';
import type { Neighbours } from './neighbours.ts';
import type { ObjectResult, Outcome } from './report.ts';
import type { Write } from './writes/index.ts';

export interface Context extends Scope {
  run: string;
  /** When the run started, to the millisecond. */
  startedAt: string;
  reader: Reader;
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
  reason: string;
  message: string;
}

export interface Change extends Target {
  /** Which guards apply. A change that only puts something back has none. */
  intent?: 'delete' | 'scale-down' | 'edit';
  /** Undefined when only a hold changes. */
  write?: Write;
  outcome: Outcome;
  reason: string;
  message: string;
  /** What the step warns of once the change has been made. */
  warning?: string;
  /** After a conflict: the object as it is now, if the same write may be sent again with no new decision. */
  recheck?(reader: Reader): Promise<KubeObject | undefined>;
  /** Why no backup can be stored. */
  unsaveable?: string;
  /** What other objects would lose by it, which no backup holds. */
  loses?: string;
  /** What speaks against a CRD's new definition. */
  objections?: Objection[];
  /** Set when the action inferred that the object is left over. It names the one owner that is no objection. */
  inferred?: { ownerUid?: string };
  /** Whose the object is. Undefined when the step's selection is the authority. */
  ownership?: Ownership;
  /** What uses the object, or goes with it. The engine finds these for a deletion. */
  neighbours?: Neighbours;
  /** The finalizers that it removes, now or once their controller has had its time. */
  finalizers?: string[];
  /** Why the change must wait. */
  notYet?: Pick<PendingResource, 'reason' | 'message' | 'hopeless'>;
  /** It only clears the way: the action is asked again afterwards. */
  interim?: boolean;
  hold?: HoldEdit;
  /** What the step will have to do after it, for a dry run to report. */
  entails?: ObjectResult[];
  /** A change to make just before this one, and only with it. */
  after?: Change;
  /** Lower stages are written first. */
  stage?: number;
}

/** Something that is not yet as it should be. `hopeless` ends the wait at once. */
export interface PendingResource extends Ref {
  reason: string;
  message: string;
  hopeless?: boolean;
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
  /** Write only the first change, then ask again. */
  oneAtATime?: boolean;
  /** Its writes make more work, so it is asked again after them. */
  followsUp?: boolean;
  /** How long after deleting to look again for re-created objects. */
  settleMs?: number;
  /** Called last thing before the writes. False means: decide again. */
  stillValid?(reader: Reader): Promise<boolean>;
  /** Polled after the writes until nothing is left. The executor verifies deletions itself. */
  verify?(reader: Reader, done: Change[]): Promise<PendingResource[]>;
  /** Tidies chartsweep's own state, once nothing is left. */
  conclude?(client: Client, done: Change[]): Promise<void>;
}
