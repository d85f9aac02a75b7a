// What the guards know of the objects around one that is to be deleted.

import type { Ref, ResourceType } from '../kube/objects.ts';

/** Something that would break without the object. */
export interface User {
  /** How it depends on the object, such as `CronJob shop/report uses it`. */
  why: string;
  /** UIDs: its own and its owners'. If one of them is deleted, it needs the object no longer. */
  lineage: string[];
  /** The API server calls the object for it, so it has to be deleted first. */
  calls?: boolean;
}

/** An object that the garbage collector would delete too, and that a guard protects. */
export interface Dependent extends Ref {
  holdsData?: boolean;
  keepMark?: string;
  /** An owner between the two that cannot be read. With it, the object only may be a dependent. */
  unreadOwner?: Ref & { resource?: string };
}

/** An object that the garbage collector would delete too, and that no controller would make again. */
export interface Uncontrolled {
  type: ResourceType;
  ref: Ref;
  uid: string;
}

export interface Neighbours {
  users: User[];
  dependents: Dependent[];
  uncontrolled?: Uncontrolled[];
}
