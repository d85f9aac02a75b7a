// What the two kinds of hold have in common. One is on a replica count (`counts.ts`), and one on fields (`fields.ts`).

import type { Change, Context, HoldChange, Target } from '../change/change.ts';
import type { Selected } from '../change/select.ts';
import type { Reader } from '../kube/client.ts';
import type { KubeObject } from '../kube/objects.ts';
import type { ResourceStatus } from '../resources/conditions.ts';
import type { HoldSpec, Scope } from '../resources/scope.ts';
import type { Selection } from '../resources/selection.ts';
import type { CommonHold, Hold, HolderEntry } from '../state/holds.ts';
import type { Reason } from '../util/reasons.ts';

export type HoldState = 'held' | 'overridden' | 'gone';

/** An object as its release's manifest has it. */
export interface Wanted {
  object: KubeObject;
  /** Its deployer has applied it since the hold was taken. */
  isApplied: boolean;
}

/** With the `entry` that is ending, it answers only if the manifest has been applied since that entry was made. */
export type WantedReader = (live: Target, entry?: HolderEntry) => Promise<Wanted | undefined>;

/** What a hold store has under an object's name. */
export interface Earlier<H extends Hold> {
  /** It may be the record of a deleted predecessor. */
  recorded?: H;
  /** The same, if it is of this very object. */
  old?: H;
  /** This holder's entry in `old`. */
  mine?: HolderEntry;
}

/** What it takes to hold one object. */
export interface Stop<H extends Hold> {
  /** False if the object is stopped already. */
  stops: boolean;
  change: Pick<HoldChange, 'message' | 'write' | 'first' | 'warning'>;
  record: Omit<H, keyof CommonHold>;
  entry?: Pick<HolderEntry, 'pointers' | 'untilRestored'>;
  /** Something other than the object has to be put back, even if the object is deleted. */
  outlivesObject?: boolean;
  allOrNothing?: boolean;
}

export interface Stopper<H extends Hold, T extends Target> {
  stop(target: T, earlier: Earlier<H>): Stop<H> | Promise<Stop<H>>;
  warnings?: string[];
}

/** What a release does to an object, and says of it. */
export interface Ending extends Pick<Change, 'outcome' | 'reason' | 'message' | 'write'> {
  /** What is dropped from the record with no return, for a warning. */
  lost?: string;
  /** Those of the lost values that may not be shown, by pointer. */
  dropped?: Record<string, unknown>;
  /** It is on its way back, and can be waited for. */
  awaited?: boolean;
}

/** What one kind of hold does to an object. Holders, their order and the hold store are the same for every kind. */
export interface HoldKind<Record extends Hold = Hold, Live extends Target = Target> {
  /** The name of its hold stores. */
  store: string;
  select(
    context: Pick<Scope, 'namespace'> & { reader: Reader },
    resources: string[],
    selection: Selection,
    only?: (object: KubeObject) => boolean,
  ): Promise<Selected<Live>>;
  /** Reads whatever else it takes to hold these objects. `stop` then says what to record and to write for one. */
  take(picked: Live[], spec: HoldSpec, context: Context): Promise<Stopper<Record, Live>>;
  observe(hold: Record, live: Live | undefined): HoldState;
  /** Brings back whatever none of the record's holders needs. `live` is the very object that was held, or its successor. */
  release(hold: Record, live: Live | undefined, wanted?: Wanted): Ending;
  /** Why an object that has been released is not back. `reason` is `scaled-back-down` if it has been stopped again. */
  awaited(reader: Reader, hold: Record, live: Live): Promise<(ResourceStatus & { reason: Reason }) | undefined>;
  /** The recorded and the live values, for a listing. */
  values(hold: Record, live: Live | undefined): Values;
}

/** `null` is a field that is absent. Only numbers and booleans show. `live` is undefined if the object is gone or unreadable. */
export interface Values {
  replicas?: number;
  live?: number;
  fields?: { pointer: string; before: unknown; held: unknown; live?: unknown }[];
}
