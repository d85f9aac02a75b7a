// Why a CRD should not get another definition. Whatever changes one asks: applyCRDs, an edit of its fields, and undo.

import type { Change, Objection } from '../change/change.ts';
import { listMetadata, Unseen, unlessUnseen } from '../change/custom-objects.ts';
import { type FieldEdit, withFields } from '../change/writes/set-fields.ts';
import { describeRelease, markedRelease, type Release } from '../helm/marks.ts';
import { addressOf, type Reader } from '../kube/client.ts';
import { concurrently, groupBy } from '../kube/concurrently.ts';
import { describe, refOf } from '../kube/objects.ts';
import type { Grant } from '../rbac/permissions.ts';
import { type Definition, type DefinitionSpec, objectionTo, servedVersionsOf } from '../resources/definition.ts';
import { CRDS } from '../resources/index.ts';
import { helmsLastWrites, writtenVersionsOf } from '../resources/version-users.ts';
import { listSome } from '../util/text.ts';
import { DEFINITIONS_AT_ONCE } from './definitions.ts';
import { lossInRedefinition } from './losses.ts';
import { type OwnRecords, versionsInManifest } from './release-versions.ts';

const inUse = (message: string): Objection => ({ reason: 'in-use', message });

/** One object, and the versions that it is written through. */
interface Use {
  name: string;
  release?: Release;
  byHelm: string[];
  byAnyone: string[];
}

/** Helm cannot upgrade a release whose manifest has a version that is not served. Its records are the better witness. */
async function managedThrough(
  versions: string[],
  uses: Use[],
  inManifestOf: (release: Release) => Promise<string[] | undefined>,
): Promise<string[]> {
  const found: string[] = [];
  for (const [title, own] of groupBy(
    versions.length > 0 ? uses : [],
    ({ release }) => release && describeRelease(release),
  )) {
    const [{ release }] = own;
    if (!release) continue;
    const recorded = await inManifestOf(release);
    const version = versions.find((it) => recorded?.includes(it) ?? own.some(({ byHelm }) => byHelm.includes(it)));
    const { name } = own.find(({ byHelm }) => version && byHelm.includes(version)) ?? own[0];
    if (version) found.push(`${title} manages ${name} through ${version}`);
  }
  return found;
}

/** A server-side apply fails on an object whose managedFields name a version that its CRD lacks. */
const writtenThrough = (versions: string[], uses: Use[]): string[] =>
  uses.flatMap(({ name, byAnyone }) =>
    versions.flatMap((version) => (byAnyone.includes(version) ? `the managedFields of ${name} name ${version}` : [])),
  );

async function useOfVersions(
  reader: Reader,
  live: Definition,
  wanted: DefinitionSpec,
  own?: OwnRecords,
): Promise<Objection[]> {
  const unserved = servedVersionsOf(live.spec).filter((it) => !servedVersionsOf(wanted).includes(it));
  const dropped = live.spec.versions
    .map(({ name }) => name)
    .filter((name) => !wanted.versions.some((it) => it.name === name))
    .filter((name) => live.status?.preflightedMigration?.kept.includes(name) ?? true);
  if (unserved.length + dropped.length === 0) return [];
  const uses = await unlessUnseen(reader, live, () =>
    listMetadata(
      reader,
      live,
      (object): Use => ({
        name: describe(refOf({ group: live.spec.group, kind: live.spec.names.kind }, object)),
        release: markedRelease(object),
        byHelm: helmsLastWrites(object).map(({ version }) => version),
        byAnyone: writtenVersionsOf(object),
      }),
    ),
  );
  if (uses instanceof Unseen) {
    const doubt = `${listSome(unserved)} would no longer be served, and whether a Helm release uses that is not known: ${uses.cause}`;
    return unserved.length > 0 ? [inUse(doubt)] : [];
  }
  const managed = await managedThrough(unserved, uses, (release) =>
    versionsInManifest(reader, release, live.spec, own),
  );
  if (managed.length > 0) {
    const harm = 'which would no longer be served, so that Helm could not upgrade it';
    return [inUse(`${listSome(managed, 3, '; ')}, ${harm}. First upgrade it to a chart that uses another version.`)];
  }
  const written = writtenThrough(dropped, uses);
  if (written.length === 0) return [];
  const mend = 'First run migrateStoredVersions, or keep the version with "served: false".';
  return [inUse(`${listSome(written, 3, '; ')}, so a server-side apply would fail without that version. ${mend}`)];
}

export async function objectionsTo(
  reader: Reader,
  live: Definition,
  wanted: DefinitionSpec,
  own?: OwnRecords,
): Promise<Objection[]> {
  const impossible = objectionTo(live, wanted);
  if (impossible) return [impossible];
  const loss = await lossInRedefinition(reader, live, wanted);
  return [
    ...(loss ? [{ reason: 'no-backup', message: loss } as const] : []),
    ...(await useOfVersions(reader, live, wanted, own)),
  ];
}

/** For a step that sets fields. Only an edit of a CRD that could harm its objects is refused without it. */
export const CUSTOM_OBJECTS_PERMISSION: Grant = {
  of: ['$names'],
  verbs: ['list'],
  if: [`resources=${CRDS}`, 'custom'],
  everywhere: true,
  optional: true,
};

const specEditsOf = ({ type, write }: Change): FieldEdit[] =>
  type.resource === CRDS && write?.verb === 'set' ? write.fields.filter(({ path }) => path[0] === 'spec') : [];

/** Adds their objections to the changes that set fields of a CRD's spec. */
export async function withObjections(reader: Reader, changes: Change[]): Promise<Change[]> {
  if (!changes.some((change) => specEditsOf(change).length > 0)) return changes;
  async function judged(change: Change): Promise<Change> {
    const edits = specEditsOf(change);
    const live = edits.length > 0 && (await reader.get<Definition>(addressOf(change.type, change.object)));
    if (!live) return change;
    return { ...change, objections: await objectionsTo(reader, live, withFields(live, edits, undefined).spec) };
  }
  return concurrently(changes, judged, DEFINITIONS_AT_ONCE);
}
