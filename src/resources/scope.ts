import type { Run } from '../helm/storage.ts';
import type { Selection } from './selection.ts';

/** The fields that say which holds a step takes or releases. */
export interface HoldSpec extends Selection {
  resources?: string[];
  holder?: string;
  strict?: boolean;
  unlessUsedBy?: Selection & { resources?: string[] };
  /** Either of these says that the holds are on fields, whatever the types. */
  set?: object;
  fields?: boolean | string[];
}

/** What a step knows of its run before any request. */
export interface Scope extends Run {
  plan: string;
  /** Which copy of the chart in the release the plan is from. Undefined if the plan has a name of its own. */
  copy?: string;
  /** The Job that the run is in. */
  job?: string;
  /** `false` when the run's permissions were derived without KEDA's. */
  kedaRbac?: boolean;
  /** Namespaces in which the run has no rights, because nothing should be held there. A restore does not look in them. */
  settledNamespaces?: string[];
  /** The name of a migration's Job that is known to have failed. */
  failedMigration?: string;
  /** The names of the migrations that have succeeded since the holds were last taken. `*` stands for every hook. */
  passedMigrations?: string[];
  /** The `applicationKey` of the Argo CD Application that deploys the release, where the run has found it out. */
  application?: string;
  /** What the watcher has seen: the revision that failed, when that began, and what has become of the release since. */
  watched?: { revision: number; since: string; afterwards?: 'rolled-back' | 'rollback-failed' | 'uninstalled' };
  /** An earlier step of the run has failed. */
  failing?: boolean;
  /** The step's position in the plan. */
  order: number;
  /** The plan's steps that take holds on the same API server, whatever their events. */
  takers: HoldSpec[];
  /** Those of them that are sure to run if this step does. */
  stoppedToo?: HoldSpec[];
  /** The types that the run's later steps delete. `*` stands for any. */
  deletedLater?: string[];
  /** Those that release holds there when all goes well. */
  restores?: HoldSpec[];
}
