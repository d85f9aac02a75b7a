// What this install of a release had deployed before the run's own revision.
import { Refusal } from '../util/errors.ts';
import { type Head, revisionsBefore } from './history.ts';
import type { Content } from './record.ts';
import type { ReleaseStore, Revision } from './store.ts';

export interface Previous {
  revision: Revision;
  content: Content;
}

export const noRecord = (cause: string): Refusal =>
  new Refusal(
    'no-record',
    `"fromVersion" needs Helm's record of the release, and ${cause}. Go by an object's label instead, as in ` +
      'when: {exists: {resources: [deployments.apps], names: [NAME], chartVersion: "<2.0.0"}}.',
  );

/**
 * `own` comes from `findOwn`. Undefined on an install, and while no revision of this install has succeeded. A run that
 * is given no revision gets the last one that was deployed.
 */
export async function findPrevious(store: ReleaseStore, own: Head): Promise<Previous | undefined> {
  const { newest } = own;
  if (newest.status === 'pending-install' || newest.status === 'uninstalled') return undefined;
  if (store.storage.revision === undefined && newest.status === 'deployed')
    return { revision: newest, content: await store.read(newest) };
  for await (const revision of revisionsBefore(store, own)) {
    if (revision.status !== 'deployed' && revision.status !== 'superseded') continue;
    const content = await store.read(revision);
    // Helm goes on from a deployed revision. After a success it is superseded, but so is that of an earlier install.
    if (revision.status === 'deployed') return { revision, content };
    const { unsuccessful, isFailedRollback, firstDeployed } = content.info();
    const installed = (await store.read(newest)).info().firstDeployed;
    if (installed && firstDeployed && installed !== firstDeployed) return undefined;
    // A rollback that fails marks the revision before it as superseded, even if that had failed too.
    if (!unsuccessful && !isFailedRollback) return { revision, content };
  }
  return undefined;
}
