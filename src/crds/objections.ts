// Why a CRD should not get another definition. Whatever changes one asks: applyCRDs, an edit of its fields, and undo.

import type { Change, Objection } from '../change/change.ts';
import { type FieldEdit, withFields } from '../change/writes/set-fields.ts';
import { findDeployed, findHead, findOwn } from '../helm/history.ts';
import { describeRelease, isSameRelease, markedRelease, type Release } from '../helm/marks.ts';
import type { Storage } from '../helm/storage.ts';
import { isPending, releaseStore } from '../helm/store.ts';
import { CRDS } from '../kube/built-in.ts';
import { addressOf, type Reader } from '../kube/client.ts';
import { concurrently, groupBy } from '../kube/concurrently.ts';
import { describe, type KubeObject } from '../kube/objects.ts';
import { unlessForbidden } from '../kube/status.ts';
import type { Grant } from '../rbac/permissions.ts';
import { type Definition, type DefinitionSpec, storageVersionOf } from '../resources/definition.ts';
import { helmsLastWrites, writtenVersionsOf } from '../resources/version-users.ts';
import { Refusal } from '../util/errors.ts';
import { listSome } from '../util/text.ts';
import { DEFINITIONS_AT_ONCE } from './definitions.ts';
import { lossInRedefinition } from './losses.ts';
import { listMetadata, servedVersionsOf, Unseen, unlessUnseen } from './versions.ts';

const inUse = (message: string): Objection => ({ reason: 'in-use', message });

/** One object, and the versions that it is written through. */
interface Use {
  name: string;
  release?: Release;
  byHelm: string[];
  byAnyone: string[];
}

/** The run's own release, where the step may read its records by name. */
export interface OwnRecords {
  release: Release;
  storage: Storage;
}

/** The documents that Helm has applied, or is about to. Undefined without a record. */
async function documentsOf(reader: Reader, release: Release, own?: OwnRecords): Promise<string[] | undefined> {
  const { name, namespace } = release;
  const isOwn = own && isSameRelease(release, own.release);
  if (!namespace || !(isOwn || (await reader.may({ resource: 'secrets', verb: 'list', namespace })))) return undefined;
  const store = releaseStore(reader, isOwn ? own.storage : { release: name, namespace });
  const head = await (isOwn ? findOwn : findHead)(store);
  if (!head) return undefined;
  const { newest } = head;
  if (newest.status === 'uninstalled') return [];
  const deployed = newest.status === 'deployed' ? [] : await findDeployed(store, head);
  const documents: string[] = [];
  for (const revision of deployed.length === 0 || isPending(newest) ? [newest, ...deployed] : deployed)
    documents.push(...(await store.read(revision)).documents());
  return documents;
}

/** The versions of a type in a release's manifest. It goes by the text, so that a document which cannot be parsed counts. */
async function versionsInManifest(
  reader: Reader,
  release: Release,
  { group, names }: DefinitionSpec,
  own?: OwnRecords,
): Promise<string[] | undefined> {
  const documents = await documentsOf(reader, release, own).catch((error: unknown) =>
    error instanceof Refusal ? undefined : unlessForbidden(error),
  );
  const field = (key: string, value: string): RegExp => new RegExp(`\\b${key}["']?:\\s*["']?${value}`, 'g');
  const apiVersion = field('apiVersion', `${group.replaceAll('.', '\\.')}/([-\\w]+)`);
  return documents
    ?.filter((text) => text.search(field('kind', `${names.kind}\\b`)) >= 0)
    .flatMap((text) => [...text.matchAll(apiVersion)].map(([, version = '']) => version));
}

/** Helm cannot upgrade a release whose manifest has a version that is not served. Its records count before the objects' managedFields. */
async function managedThrough(
  versions: string[],
  uses: Use[],
  inManifestOf: (release: Release) => Promise<string[] | undefined>,
): Promise<string[]> {
  const found: string[] = [];
  for (const [title, own] of groupBy(uses, ({ release }) => release && describeRelease(release))) {
    const [{ release }] = own;
    if (!release || versions.length === 0) continue;
    const recorded = await inManifestOf(release);
    const version = versions.find((it) => recorded?.includes(it) ?? own.some(({ byHelm }) => byHelm.includes(it)));
    const { name } = own.find(({ byHelm }) => version && byHelm.includes(version)) ?? own[0];
    if (version) found.push(`${title} manages ${name} through ${version}`);
  }
  return found;
}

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
  const useOf = (object: KubeObject): Use => ({
    name: describe({ ...object.metadata, kind: live.spec.names.kind }),
    release: markedRelease(object),
    byHelm: helmsLastWrites(object).map(({ version }) => version),
    byAnyone: writtenVersionsOf(object),
  });
  const uses = await unlessUnseen(reader, live, () => listMetadata(reader, live, useOf));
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
  const written = uses.flatMap(({ name, byAnyone }) =>
    dropped.filter((it) => byAnyone.includes(it)).map((version) => `the managedFields of ${name} name ${version}`),
  );
  if (written.length === 0) return [];
  const mend = 'First run migrateStoredVersions, or keep the version with "served: false".';
  return [inUse(`${listSome(written, 3, '; ')}, so a server-side apply would fail without that version. ${mend}`)];
}

/** Why `live` cannot take this spec. */
function impossibility(live: Definition, spec: DefinitionSpec): Objection | undefined {
  if (spec.scope !== live.spec.scope) {
    const message = `its scope is ${live.spec.scope}, and cannot become ${spec.scope} without deleting it and all its objects.`;
    return { reason: 'scope', message };
  }
  const storage = storageVersionOf(live.spec);
  const dropped = live.status?.storedVersions?.filter((name) => !spec.versions.some((it) => it.name === name)) ?? [];
  if (dropped.length === 0) return undefined;
  const first = dropped.some((name) => name === storage)
    ? 'First apply a definition that has it but stores in another version, and then run'
    : 'First run';
  return {
    reason: 'stored-version',
    message: `objects may still be stored as ${dropped.join(' and ')}, which this definition lacks. ${first} migrateStoredVersions.`,
  };
}

export async function objectionsTo(
  reader: Reader,
  live: Definition,
  wanted: DefinitionSpec,
  own?: OwnRecords,
): Promise<Objection[]> {
  const impossible = impossibility(live, wanted);
  if (impossible) return [impossible];
  const loss = await lossInRedefinition(reader, live, wanted);
  const uses = await useOfVersions(reader, live, wanted, own);
  return loss ? [{ reason: 'no-backup', message: loss }, ...uses] : uses;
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
