// A CRD's versions, and reading its objects through them for the checks that come before a change to the CRD.

import type { Reader } from '../kube/client.ts';
import type { KubeObject, ResourceType } from '../kube/objects.ts';
import { ApiError } from '../kube/status.ts';
import { type Definition, type DefinitionSpec, storageVersionOf } from '../resources/definition.ts';
import { Refusal } from '../util/errors.ts';

const STAGES = ['alpha', 'beta', 'stable'];

/** As Kubernetes ranks versions: by stage, then by number, and any other name last, in alphabetical order. */
function byPriority(one: string, other: string): number {
  const [left = [], right = []] = [one, other].map((name) => {
    const [, major, stage = 'stable', minor = 0] = /^v(\d+)(?:(alpha|beta)(\d+))?$/.exec(name) ?? [];
    return major ? [STAGES.indexOf(stage), Number(major), Number(minor)] : [-1, 0, 0];
  });
  return left.map((it, at) => (right[at] ?? 0) - it).find(Boolean) ?? (one < other ? -1 : 1);
}

/** The preferred one comes first. */
export const servedVersionsOf = ({ versions }: DefinitionSpec): string[] =>
  versions.flatMap(({ name, served }) => (served ? name : [])).sort(byPriority);

/** The version through which kubectl reads and writes, since nobody has named one. */
export const preferredVersionOf = (spec: DefinitionSpec): string | undefined => servedVersionsOf(spec)[0];

/** The storage version, and the newer ones that are served and have never been stored in. A migration retires the rest. */
export function currentVersionsOf({ spec, status }: Definition): string[] {
  const storage = storageVersionOf(spec) ?? '';
  const newer = servedVersionsOf(spec).filter((it) => it !== storage && byPriority(it, storage) < 0);
  return [storage, ...newer.filter((it) => !status?.storedVersions?.includes(it))];
}

/** From the definition, not from discovery, which may remember a version that an earlier step has taken away. */
export function servedTypeOf({ metadata: { name }, spec }: Definition): ResourceType {
  const served = spec.versions.filter((it) => it.served);
  const version = (served.find((it) => it.storage) ?? served[0])?.name;
  if (!version) throw new Refusal('not-served', `${name} serves no version, so its objects cannot be rewritten.`);
  const { group, names, scope } = spec;
  const namespaced = scope === 'Namespaced';
  return { resource: name, plural: names.plural, group, version, kind: names.kind, namespaced, scalable: false };
}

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
