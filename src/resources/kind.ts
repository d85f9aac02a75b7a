import type { Reader } from '../kube/client.ts';
import { type KubeObject, ownersOfField } from '../kube/objects.ts';
import { withValue } from '../util/paths.ts';
import type { Observed, ResourceStatus } from './conditions.ts';

/** A saved object in the form in which it can be created again. */
export interface Creatable {
  object: KubeObject;
  /** What it comes back without, if that is worth saying. */
  without?: string;
  /** The fields that are left out for admission to fill in, perhaps with other values. */
  generated?: string[][];
}

/** A value that the server handed out, such as an address. */
export interface Allocation {
  name: string;
  /** Where the object has it. */
  paths: string[][];
  isTaken(error: unknown): boolean;
}

/** What is true of one type. Whatever it leaves out is as for any custom resource. */
export interface Kind {
  /** Why an object is not ready. Undefined when it is. */
  unready?(object: Observed): ResourceStatus | undefined;
  /** What is lost for good with any object of this type. */
  holdsData?: string;
  /** What may be lost for good once a field has this value. */
  losesData?(path: string[], value: unknown): string | undefined;
  /** Why a field cannot get its earlier value back. */
  oneWay?(path: string[]): string | undefined;
  /** The pointers of the fields that cannot stay when these are set. */
  clearedBy?(object: KubeObject, set: Record<string, unknown>): string[];
  /** Its content goes into no backup, log or report. */
  secret?: boolean;
  /** It holds nothing private, so the log may stand in for its backup. */
  loggable?: boolean;
  /** It is deleted so that a controller replaces it, under the same name or another. */
  replaceable?: boolean;
  /** Lower stages are re-created first: what holds other objects before them, and what may block them after. */
  creationStage?: number;
  /** A saved object, less what the server would refuse to take back. */
  creatable?(saved: KubeObject): Creatable;
  /** Why a saved object must not be created again. */
  spent?(saved: KubeObject): string | undefined;
  /** What the server gave a saved object, and may have given to another since. */
  allocated?(saved: KubeObject): Allocation[];
  /** What is deleted with an object, in words, besides the UIDs that are `saved`. Undefined if nothing is. */
  takesAlong?(reader: Reader, object: KubeObject, saved: ReadonlySet<string>): Promise<string | undefined>;
  /** Whether a controller that is writing this object just then would bring a part of it back after its deletion. */
  mayLeaveRemnant?(object: KubeObject): boolean;
  /** Whether an object is such a part, and so is to be deleted too. */
  isRemnant?(object: KubeObject): boolean;
}

export const WOULD_RUN_AGAIN = 'it had finished, and would run again if it were re-created';

export const withoutPaths = (object: KubeObject, paths: string[][]): KubeObject =>
  paths.reduce((rest, path) => withValue(rest, path, undefined), object);

/** Whether the server filled this field of the spec in, so that no field manager owns it. */
export const isServerSet = (saved: KubeObject, field: string): boolean =>
  ownersOfField(saved, 'spec', field).length === 0;
