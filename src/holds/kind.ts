import type { Change, Target } from '../change/change.ts';
import type { Selected } from '../change/select.ts';
import type { Reader } from '../kube/client.ts';
import type { KubeObject } from '../kube/objects.ts';
import type { ResourceStatus } from '../resources/conditions.ts';
import type { Scope } from '../resources/scope.ts';
import type { Selection } from '../resources/selection.ts';
import type { Claim, Hold } from '../state/holds.ts';
import type { Reason } from '../util/reasons.ts';

export type HoldState = 'held' | 'overridden' | 'gone';

/** An object as its release's manifest has it. */
export interface Wanted {
  object: KubeObject;
  /** Its deployer has applied it since the hold was taken. */
  isApplied: boolean;
}

/** `claim` is the one that is ending. With none, the manifest is asked whether or not it has just been applied. */
export type WantedReader = (live: Target, claim?: Claim) => Promise<Wanted | undefined>;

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
