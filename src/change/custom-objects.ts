// Reads a CRD's objects, in the whole cluster, for the checks that come before a change to the CRD.

import type { Reader } from '../kube/client.ts';
import type { KubeObject } from '../kube/objects.ts';
import { ApiError } from '../kube/status.ts';
import { type Definition, servedTypeOf, servedVersionsOf } from '../resources/definition.ts';

/** The objects could not be read. `cause` is in whole sentences, and ends with the way out. */
export class Unseen {
  constructor(readonly cause: string) {}
}

/** In a preflight, a version that an earlier step would add is not served yet, so discovery chooses the version. */
export async function listMetadata<R>(
  reader: Reader,
  live: Definition,
  pick: (object: KubeObject) => R | undefined,
): Promise<R[]> {
  const type = (await reader.type(live.metadata.name)) ?? servedTypeOf(live);
  return reader.list(type, { metadataOnly: true }, pick);
}

export const hasObjects = async (reader: Reader, live: Definition): Promise<boolean> =>
  (await listMetadata(reader, live, () => true)).length > 0;

export async function unlessUnseen<T>(reader: Reader, live: Definition, read: () => Promise<T>): Promise<T | Unseen> {
  const { name } = live.metadata;
  if (servedVersionsOf(live.spec).length === 0)
    return new Unseen('it serves no version. First apply a definition that only serves one.');
  if (!(await reader.may({ resource: name, verb: 'list' })))
    return new Unseen(`this account may not list ${name}. The derived RBAC allows that for a step's "names".`);
  try {
    return await read();
  } catch (error) {
    // A 403 is a previewer's own, and says nothing of the Job's account.
    if (!(error instanceof ApiError) || error.status === 403) throw error;
    const mend = live.spec.conversion?.webhook
      ? 'If its conversion webhook is down, first apply a definition that only mends that.'
      : 'Try again.';
    return new Unseen(
      `a list of ${name} ${error.status ? `was answered with ${error.status}` : 'got no answer'}. ${mend}`,
    );
  }
}
