// How the release stands today, and the record that Helm would write for the next revision.
import { gzipSync } from 'node:zlib';
import { findHead, type Head } from '../helm/history.ts';
import { objectsIn, type Rendered } from '../helm/manifest.ts';
import { isSameRelease, markedRelease, type Release, writersOfMark } from '../helm/marks.ts';
import type { ChartFile } from '../helm/record.ts';
import { crdFileOf, type Document, isInManifest } from '../helm/rendered.ts';
import { type Driver, driversOf, recordName, resourceOf, type Storage } from '../helm/storage.ts';
import { type ReleaseStore, type Revision, releaseStore } from '../helm/store.ts';
import { builtIn } from '../kube/built-in.ts';
import type { Reader } from '../kube/client.ts';
import { concurrently } from '../kube/concurrently.ts';
import type { KubeObject } from '../kube/objects.ts';
import type { OverlayEntry } from '../kube/overlay.ts';
import { hasStatus, unlessForbidden } from '../kube/status.ts';
import { applicationOf, TRACKING_ID, type Typed } from '../ownership/trackers.ts';
import { messageOf, Refusal } from '../util/errors.ts';
import { withValue } from '../util/paths.ts';
import { refOfRendered } from './applying.ts';

export interface Standing {
  /** With the number of the next revision. */
  storage: Storage & { driver: Driver; revision: number };
  isInstalled: boolean;
  /** The revision that Helm would compare the next one with, and its objects. */
  base?: number;
  objects: Rendered[];
  /** Those of the base's chart. */
  templates?: () => ChartFile[];
  newest?: Revision;
  /** Helm 4 applies a revision as it applied the newest one, unless it is told otherwise. */
  serverSide: boolean;
  /** The base revision was applied client-side. */
  wasPatched?: boolean;
  /** Why the records, or the base's objects, are not known. */
  unread?: string;
  /** Which install it is, if a record says so. */
  firstDeployed?: string;
  /** The Argo CD Application that deploys it, in place of Helm. */
  application?: string;
  warnings: string[];
}

/** So many of the rendered objects are looked at, where no record says whether the release is there. */
const SAMPLE = 20;

const UNKNOWN_REMOVALS = 'So what Helm itself removes is taken to stay, and prune may list it.';

/** A document's text without its separator and the white space around it. */
const keyOf = (text: string): string => text.replace(/^---/, '').trim();

/** Most documents are rendered as before, and those are not parsed again. */
function objectsOf(texts: string[], rendered: Document[]): Rendered[] {
  const known = new Map(rendered.map(({ text, objects }) => [keyOf(text), objects]));
  return texts.flatMap((text) => known.get(keyOf(text)) ?? objectsIn(text));
}

async function byRecords(store: ReleaseStore, { newest, all = [] }: Head, rendered: Document[]): Promise<Standing> {
  const storage = { ...store.storage, driver: newest.driver, revision: newest.number + 1 };
  const blank = { storage, newest, isInstalled: false, serverSide: false, objects: [], warnings: [] };
  if (newest.status === 'uninstalled') {
    const warning = `Release ${storage.release} was uninstalled with its history, so Helm needs "upgrade --install" or "install --replace".`;
    return { ...blank, warnings: [warning] };
  }
  const base = all.find(({ status }) => status === 'deployed') ?? newest;
  const standing = { ...blank, isInstalled: true, base: base.number };
  try {
    const content = await store.read(base);
    return {
      ...standing,
      objects: objectsOf(content.documents(), rendered),
      templates: content.templates,
      firstDeployed: content.info().firstDeployed,
      serverSide: (base === newest ? content : await store.read(newest)).applyMethod() === 'ssa',
      wasPatched: content.applyMethod() === 'csa',
    };
  } catch (error) {
    if (!(error instanceof Refusal)) unlessForbidden(error);
    const cause = messageOf(error).replace(/^The release record \S+ cannot be read: |\.$/g, '');
    const unread = `The record of revision ${base.number} cannot be read: ${cause}.`;
    return { ...standing, unread, warnings: [`${unread} ${UNKNOWN_REMOVALS}`] };
  }
}

async function sample(reader: Reader, objects: Rendered[], home: string): Promise<Typed[]> {
  const look = async (rendered: Rendered): Promise<Typed[]> => {
    const { group, kind, name, namespace } = refOfRendered(rendered, home);
    const type = await reader.typeOfKind(group, kind);
    const address = type && { type, name, namespace: type.namespaced ? namespace : undefined };
    const object = address && (await reader.get(address, { metadataOnly: true }));
    return type && object ? [{ type, object }] : [];
  };
  const found = await concurrently(objects.slice(-SAMPLE), (object) =>
    look(object).catch((error: unknown) => {
      if (!hasStatus(error, 403, 503)) throw error;
      return [];
    }),
  );
  return found.flat();
}

interface Search {
  documents: Document[];
  /** With no record the release is not installed, as Helm would find, whatever marks its objects have. */
  trustsRecords: boolean;
  /** An object that Argo CD tracks means that Argo CD is the deployer. */
  knowsArgoCd: boolean;
}

export async function findStanding(
  reader: Reader,
  release: Required<Release>,
  storage: Storage,
  { documents, trustsRecords, knowsArgoCd }: Search,
): Promise<Standing> {
  let obstacle: string | undefined;
  const [first = 'secret'] = driversOf(storage);
  for (const driver of new Set<Driver>([first, 'configmap'])) {
    const store = releaseStore(reader, { ...storage, driver });
    const head = await findHead(store).catch((error: unknown) => {
      if (!(error instanceof Refusal)) unlessForbidden(error);
      if (driver === first) obstacle = messageOf(error);
    });
    if (head) return byRecords(store, head, documents);
  }
  const manifest = documents.filter(isInManifest).flatMap(({ objects }) => objects);
  const live = await sample(reader, manifest, release.namespace);
  const tracked = knowsArgoCd ? live.find(applicationOf) : undefined;
  const [application] = tracked?.object.metadata.annotations?.[TRACKING_ID]?.split(':') ?? [];
  const isMarked = live.some(({ object }) => isSameRelease(markedRelease(object) ?? { name: '' }, release));
  const wasInstalled = isMarked && (Boolean(obstacle) || !trustsRecords);
  const cause = obstacle ?? `Namespace ${storage.namespace} has no Helm record of release ${release.name}.`;
  const warnings: string[] = [];
  if (wasInstalled) warnings.push(`${cause} Its objects show that it is installed. ${UNKNOWN_REMOVALS}`);
  else if (isMarked)
    warnings.push(
      `${cause} So this is an install, which adopts the objects that have its marks. If the records are elsewhere, give --storage-namespace.`,
    );
  else if (obstacle && !application)
    warnings.push(`${obstacle} No object shows that the release is installed, so this is taken to be an install.`);
  return {
    storage: { ...storage, driver: first, revision: wasInstalled ? 2 : 1 },
    isInstalled: wasInstalled || Boolean(application),
    serverSide: live.some(
      ({ object }) => wasInstalled && writersOfMark(object).some(({ operation }) => operation === 'Apply'),
    ),
    objects: [],
    unread: obstacle,
    application,
    warnings,
  };
}

function chartFiles(documents: Document[]): { name: string; data: string }[] {
  const files = new Map<string, string>();
  for (const document of documents) {
    const file = crdFileOf(document);
    if (file?.top) files.set(file.path, `${files.get(file.path) ?? ''}---${document.text}\n`);
  }
  return [...files].map(([name, text]) => ({ name, data: Buffer.from(text).toString('base64') }));
}

/** Gives the release's records as they would be while the next revision has some status. */
export function recordsOf(
  standing: Standing,
  documents: Document[],
  serverSide: boolean,
): (status: string) => OverlayEntry[] {
  const { storage, base, isInstalled, firstDeployed } = standing;
  const info = { first_deployed: isInstalled ? firstDeployed : new Date().toISOString() };
  const { release: name, namespace, driver, revision } = storage;
  const manifest = documents.filter(isInManifest).map(({ text }) => `---\n${text}\n`);
  const content = {
    name,
    version: revision,
    apply_method: serverSide ? 'ssa' : 'csa',
    info,
    chart: { files: chartFiles(documents) },
    manifest: manifest.join(''),
  };
  const helms = gzipSync(JSON.stringify(content), { level: 1 }).toString('base64');
  const data = { release: driver === 'secret' ? Buffer.from(helms).toString('base64') : helms };
  const at = (number: number) => ({
    group: '',
    kind: builtIn(resourceOf(storage)).kind,
    namespace,
    name: recordName(storage, number),
  });
  const creationTimestamp = new Date().toISOString();
  const superseded = (live?: KubeObject) => live && withValue(live, ['metadata', 'labels', 'status'], 'superseded');

  return (status) => {
    const labels = { owner: 'helm', name, status, version: String(revision) };
    const own = at(revision);
    const metadata = { namespace, name: own.name, uid: own.name, resourceVersion: status, creationTimestamp, labels };
    const isThrough = ['deployed', 'pending-rollback', 'uninstalling'].includes(status);
    return [
      { ...own, ignoresLive: true, after: () => ({ metadata, data }) },
      { ...at(revision + 1), ignoresLive: true, after: () => undefined },
      ...(base && isThrough ? [{ ...at(base), after: superseded }] : []),
    ];
  };
}
