import { slim, whileOnlyStatusMoves } from '../change/builders.ts';
import type { Change, Decision } from '../change/change.ts';
import { DEFINITIONS_AT_ONCE } from '../crds/definitions.ts';
import { lossInMigration } from '../crds/losses.ts';
import { currentVersionsOf, listMetadata, servedTypeOf, servedVersionsOf } from '../crds/versions.ts';
import { builtIn, CRDS, findBuiltIn } from '../kube/built-in.ts';
import type { Reader } from '../kube/client.ts';
import { concurrently } from '../kube/concurrently.ts';
import { type Definition, storageVersionOf } from '../resources/definition.ts';
import { resourceList } from '../resources/selection.ts';
import { writtenVersionsOf } from '../resources/version-users.ts';
import * as f from '../util/fields.ts';
import { type Action, combine, unchanged } from './action.ts';

const schema = f.object({
  names: f.required(resourceList, 'The CRDs whose objects to rewrite, such as widgets.example.com.'),
});

/** The retired versions that some object's managedFields name, as after a late write through one. */
async function lingeringVersions(reader: Reader, live: Definition, kept: string[]): Promise<string[]> {
  if (live.status?.preflightedMigration || servedVersionsOf(live.spec).length === 0) return [];
  const versions = await listMetadata(reader, live, (it) => writtenVersionsOf(it).find((name) => !kept.includes(name)));
  return [...new Set(versions)];
}

async function migration(reader: Reader, name: string, stage: number): Promise<Decision> {
  const type = builtIn(CRDS);
  const live = await reader.get<Definition>({ type, name });
  if (!live) {
    const ref = { group: type.group, kind: type.kind, name };
    return {
      findings: [{ ...ref, outcome: 'absent', reason: 'not-found', message: 'it is not installed' }],
      warnings: [`The CRD ${name} is not installed, so nothing of it is migrated.`],
    };
  }
  const storage = storageVersionOf(live.spec) ?? '';
  const kept = currentVersionsOf(live);
  const stored = live.status?.storedVersions?.filter((version) => version !== storage) ?? [];
  const others = stored.length > 0 ? stored : await lingeringVersions(reader, live, kept);
  if (others.length === 0) return unchanged({ type, object: live }, 'up-to-date', `only ${storage} is stored`);
  const change: Change = {
    op: 'edit',
    type,
    object: slim(live),
    write: {
      verb: 'migrate',
      of: servedTypeOf(live),
      storage,
      kept,
      recheck: whileOnlyStatusMoves({ type, object: live }),
    },
    loses: await lossInMigration(reader, live),
    stage,
    outcome: 'patched',
    reason: 'migrated',
    message: `every object is stored as ${storage}, so ${others.join(' and ')} can be dropped`,
  };
  return { changes: [change] };
}

export const migrateStoredVersions: Action<f.Infer<typeof schema>> = {
  description:
    "Rewrite every object of these CRDs in the storage version, and then drop the CRDs' other stored versions.",
  schema,
  check: ({ names }) =>
    names.flatMap((name, index) =>
      findBuiltIn(name) ? { path: ['names', index], message: 'is built in, and has no CRD' } : [],
    ),
  permissions: [
    { of: [CRDS], verbs: ['get'], names: ['$names'] },
    { of: [CRDS], subresource: 'status', verbs: ['patch'], names: ['$names'] },
    { of: ['$names'], verbs: ['list', 'patch'], everywhere: true },
  ],

  async decide({ names }, { reader }) {
    // Each type has a stage of its own, since its objects already use every connection.
    const decideOne = (name: string): Promise<Decision> => migration(reader, name, names.indexOf(name));
    return combine(await concurrently(new Set(names), decideOne, DEFINITIONS_AT_ONCE));
  },
};
