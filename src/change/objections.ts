// Why a CRD should not get another definition. applyCRDs and undo both ask.
import { describeRelease, markedRelease } from '../helm/marks.ts';
import { type Definition, type DefinitionSpec, objectionTo, servedVersionsOf } from '../kinds/definition.ts';
import { helmsLastWrites, writtenVersionsOf } from '../kinds/version-users.ts';
import type { Reader } from '../kube/client.ts';
import { describe, type KubeObject, refOf } from '../kube/objects.ts';
import { listSome } from '../syntax/text.ts';
import type { Objection } from './change.ts';
import { listMetadata, Unseen, unlessUnseen } from './custom-objects.ts';
import { lossInRedefinition } from './losses.ts';

const inUse = (message: string): Objection => ({ reason: 'in-use', message });

/** Helm cannot upgrade a release whose manifest has a version that is not served. */
function managedThrough(object: KubeObject, versions: string[], name: string): string | undefined {
  const release = markedRelease(object);
  const write = helmsLastWrites(object).find(({ version }) => versions.includes(version));
  return release && write && `${describeRelease(release)} manages ${name} through ${write.version}`;
}

/** A server-side apply fails on an object whose managedFields name a version that its CRD lacks. */
function writtenThrough(object: KubeObject, versions: string[], name: string): string | undefined {
  const version = writtenVersionsOf(object).find((it) => versions.includes(it));
  return version && `the managedFields of ${name} name ${version}`;
}

async function useOfVersions(reader: Reader, live: Definition, wanted: DefinitionSpec): Promise<Objection[]> {
  const unserved = servedVersionsOf(live.spec).filter((it) => !servedVersionsOf(wanted).includes(it));
  const dropped = live.spec.versions
    .map(({ name }) => name)
    .filter((name) => !wanted.versions.some((it) => it.name === name))
    .filter((name) => live.status?.rehearsedMigration?.kept.includes(name) ?? true);
  if (unserved.length + dropped.length === 0) return [];
  const uses = await unlessUnseen(reader, live, () =>
    listMetadata(reader, live, (object) => {
      const name = describe(refOf({ group: live.spec.group, kind: live.spec.names.kind }, object));
      const [managed, written] = [managedThrough(object, unserved, name), writtenThrough(object, dropped, name)];
      return managed || written ? { managed, written } : undefined;
    }),
  );
  if (uses instanceof Unseen) {
    const doubt = `${listSome(unserved)} would no longer be served, and whether a Helm release uses that is not known: ${uses.cause}`;
    return unserved.length > 0 ? [inUse(doubt)] : [];
  }
  const [managed, written] = [uses.flatMap((it) => it.managed ?? []), uses.flatMap((it) => it.written ?? [])];
  if (managed.length > 0) {
    const harm = 'which would no longer be served, so that Helm could not upgrade it';
    return [inUse(`${listSome(managed, 3, '; ')}, ${harm}. First upgrade it to a chart that uses another version.`)];
  }
  if (written.length === 0) return [];
  const mend = 'First run migrateStoredVersions, or keep the version with "served: false".';
  return [inUse(`${listSome(written, 3, '; ')}, so a server-side apply would fail without that version. ${mend}`)];
}

export async function objectionsTo(reader: Reader, live: Definition, wanted: DefinitionSpec): Promise<Objection[]> {
  const impossible = objectionTo(live, wanted);
  if (impossible) return [impossible];
  const loss = await lossInRedefinition(reader, live, wanted);
  return [...(loss ? [{ reason: 'no-backup', message: loss }] : []), ...(await useOfVersions(reader, live, wanted))];
}
