// A program that embeds Helm writes under a name of its own. So does a backup tool, which re-creates the records and
// every copy of Helm's marks alike. Having written a record is therefore not enough to count as Helm.

import type { Target } from '../../change/change.ts';
import { type Head, revisionsBefore } from '../../helm/history.ts';
import { isHelm, programOf } from '../../helm/marks.ts';
import { REACH } from '../../helm/storage.ts';
import type { ReleaseStore } from '../../helm/store.ts';
import { unlessRefused } from '../../util/errors.ts';
import { indexOf } from './wanted.ts';

const RESTORER = /^(kubectl|velero)/;
/** What the server calls any client that gives no name of its own. */
const ANONYMOUS = ['go-http-client', 'unknown', 'manager', 'main'];

/** Gives the programs, besides the known ones, that count as Helm for an object. */
export async function findEmbedders(
  store: ReleaseStore,
  head: Head,
  releaseNamespace: string,
): Promise<(target: Target) => string[]> {
  const { newest } = head;
  const programs = newest.writers
    .filter((it) => !isHelm(it))
    .map(({ manager }) => programOf(manager))
    .filter((it) => !RESTORER.test(it));
  // Only Helm starts a hook, so the writer of that hook's own pending record is Helm.
  const startedUs = newest.number === store.storage.revision && newest.status.startsWith('pending-');
  if (programs.length === 0 || (startedUs && !programs.some((it) => ANONYMOUS.includes(it)))) return () => programs;

  // Otherwise it counts only for what some revision's manifest lists, which a copy never is.
  const indexes: ReturnType<typeof indexOf>[] = [];
  try {
    for await (const revision of revisionsBefore(store, head)) {
      const entries = await store
        .read(revision)
        .then((content) => content.manifest().entries)
        .catch(unlessRefused);
      if (indexes.push(indexOf(entries ?? [], releaseNamespace)) === REACH.back) break;
    }
  } catch (error) {
    unlessRefused(error);
  }
  return (target) => (indexes.some((entriesFor) => entriesFor(target).length > 0) ? programs : []);
}
