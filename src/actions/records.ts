// For the actions that read Helm's records.

import { DRIVERS, type Storage } from '../helm/storage.ts';
import { Refusal } from '../util/errors.ts';
import * as f from '../util/fields.ts';

export const storageFields = {
  storageNamespace: f.optional(
    f.namespaceName,
    "Where Helm keeps the release's records. The default is the release's namespace.",
  ),
  driver: f.optional(f.oneOf(DRIVERS), "Helm's storage driver. The default is either."),
};

export function noRecord({ namespace, release, revision }: Storage, hint: string): Refusal {
  const which = revision ? `${release}, revision ${revision}` : release;
  return new Refusal('empty', `Namespace ${namespace} has no Helm record of release ${which}.`, { hint });
}
