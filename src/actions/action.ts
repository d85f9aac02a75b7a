// What every action is: a schema, the permissions that it needs, and a decision made from reading alone.
import type { Rule } from '../kube/access.ts';
import type { Cascade, Reader } from '../kube/client.ts';
import type { KubeObject, ManagedFields, ObjectRef, ResourceType } from '../kube/objects.ts';
import type { ObjectResult, Outcome } from '../report/report.ts';
import type { MetadataEdit } from '../state/backups.ts';
import type { HoldEdit, LedgerReader } from '../state/holds.ts';
import type { Event } from '../syntax/events.ts';
import type { Field, Problem } from '../syntax/fields.ts';

/** What a step knows of its run before any request. */
export interface Scope {
  namespace: string;
  plan: string;
  release?: string;
  revision?: number;
  event?: Event;
  /** The step's position in the plan. */
  order: number;
  /** All the plan's steps on the same API server, whatever their events. */
  siblings: { action: string; spec: unknown }[];
}

export interface Context extends Scope {
  run: string;
  reader: Reader;
  ledgers: LedgerReader;
  /** What this step has changed so far. An action is asked again after a conflict and while it waits. */
  done: readonly Change[];
  /** The run is past its deadline or has had SIGTERM, and is only tidying up. */
  ending: boolean;
}

export interface Target {
  type: ResourceType;
  object: KubeObject;
  /** How the object was found. The guards trust a name most. */
  found?: { byName?: boolean; byAll?: boolean; acrossNamespaces?: boolean };
}

export type Write =
  | { verb: 'delete'; cascade?: Cascade }
  | { verb: 'scale'; replicas: number }
  | ({ verb: 'patch' } & MetadataEdit)
  | { verb: 'create'; managedFields?: ManagedFields[] }
  | { verb: 'hand-back'; managedFields?: ManagedFields[] };

export interface Change extends Target {
  /** Which guards apply. A change that only puts something back has none. */
  intent?: 'delete' | 'scale-down' | 'edit';
  /** Undefined when only a hold changes. */
  write?: Write;
  outcome: Outcome;
  reason: string;
  message: string;
  /** A `Saved`, as JSON, to store before the write. */
  backup?: string;
  /** Why no backup can be stored. */
  unsaveable?: string;
  /** Set when the action inferred that the object is left over. It names the one owner that is no objection. */
  inferred?: { ownerUid?: string };
  /** Why the object is not proven to be ours. */
  foreign?: string;
  /** Why the change must wait. */
  notYet?: Pick<Straggler, 'reason' | 'message'>;
  /** It only clears the way: the action is asked again afterwards. */
  interim?: boolean;
  hold?: HoldEdit;
  /** A change to make just before this one, and only with it. */
  after?: Change;
  /** Lower stages are written first. */
  stage?: number;
}

/** Something that is not yet as it should be. `hopeless` ends the wait at once. */
export interface Straggler extends ObjectRef {
  reason: string;
  message: string;
  hopeless?: boolean;
}

export interface Decision {
  changes?: Change[];
  /** Results that need no write. */
  findings?: ObjectResult[];
  /** While there are any, the action is asked again. */
  pending?: Straggler[];
  warnings?: string[];
  /** Why the wanted set looks like a mistake. */
  empty?: string;
  /** Write only the first change, then ask again. */
  oneAtATime?: boolean;
  /** How long after deleting to look again for re-created objects. */
  settleMs?: number;
  /** Called last thing before the writes. False means: decide again. */
  stillValid?(reader: Reader): Promise<boolean>;
  /** Polled after the writes until nothing is left. The executor verifies deletions itself. */
  verify?(reader: Reader, approved: Change[]): Promise<Straggler[]>;
}

export interface Action<Spec> {
  description: string;
  schema: Field<Spec>;
  /** Mistakes that span fields. Paths start at the action's own map. */
  check?(spec: Spec, events: readonly Event[]): Problem[];
  defaultEvents?(spec: Spec): Event[] | undefined;
  /** May throw a UsageError when the run lacks something that the step needs. */
  permissions(spec: Spec, scope: Scope): Rule[];
  decide(spec: Spec, context: Context): Promise<Decision>;
  /** Whether it saves backups, and whether it goes on when they cannot be stored. */
  backups?: 'required' | 'best-effort';
  /** It runs whatever else has failed. */
  runsRegardless?: boolean;
  /** Limits that the action's own fields set. */
  limits?(spec: Spec): { maxDeletes?: number; timeout?: string };
}
