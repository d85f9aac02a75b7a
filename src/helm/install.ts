// Which install of a release a run belongs to. A name comes back after an uninstall, and so may a revision's number.
import { Refusal } from '../util/errors.ts';
import { findOwn } from './history.ts';
import type { ReleaseStore } from './store.ts';

export interface Install {
  /** When it began, by Helm's clock, as Helm wrote it. No other install of the release has the same. */
  firstDeployed: string;
  /** Helm is still installing it. */
  isPending: boolean;
}

/** Undefined where no record is this run's, as under Argo CD, which may have taken a release over from Helm. */
export async function findInstall(store: ReleaseStore): Promise<Install | undefined> {
  const own = await findOwn(store).catch((error: unknown) => {
    if (!(error instanceof Refusal && error.reason === 'stale-revision')) throw error;
  });
  const firstDeployed = own && (await store.find(own.newest))?.info().firstDeployed;
  return own && firstDeployed ? { firstDeployed, isPending: own.newest.status === 'pending-install' } : undefined;
}
