// Whether Helm's install or upgrade will pass. It reads the cluster, and sends dry runs of what would change.
import { gzipSync } from 'node:zlib';
import type { Rendered } from '../helm/manifest.ts';
import type { Release } from '../helm/marks.ts';
import { crdFileOf, type Document, hookEventsOf, isInManifest } from '../helm/rendered.ts';
import { recordName, resourceOf } from '../helm/storage.ts';
import { isPending } from '../helm/store.ts';
import { builtIn } from '../kube/built-in.ts';
import type { Client, Reader } from '../kube/client.ts';
import { concurrently } from '../kube/concurrently.ts';
import { describe, type Ref, type Strings } from '../kube/objects.ts';
import type { OverlayEntry } from '../kube/overlay.ts';
import { kindOf } from '../resources/index.ts';
import { listSome, plural } from '../util/text.ts';
import { readAdmission } from './admission.ts';
import { type Blocker, blockersOf, pendingRelease, type Unchecked } from './blockers.ts';
import { lookUp, type Wanted } from './lookup.ts';
import type { Standing } from './release.ts';
import { withRevisionInNames } from './revision-names.ts';
import { asStored, type How } from './sent.ts';
import { accountOf, sequenceOf, type Write, wantedNamespace, wantedOf } from './sequence.ts';
import { type Tried, tryTogether } from './together.ts';
import { tryCreate } from './trial.ts';

/** What Helm will be told. */
export interface HelmFlags {
  /** Undefined goes by the release's record. */
  serverSide?: boolean;
  takeOwnership?: boolean;
  forceConflicts?: boolean;
  forceReplace?: boolean;
  createNamespace?: boolean;
  /** False for `--no-hooks`. */
  hooks?: boolean;
  /** Undefined is 4 under server-side apply, and otherwise 3. */
  helmVersion?: 3 | 4;
  /** The length of the record as Helm would store it: JSON, gzipped, in base64. */
  recordBytes?: number;
}

export interface Subject {
  release: Required<Release>;
  standing: Standing;
  documents: Document[];
  /** They were rendered with the number of the next revision, which `helm template` does not know. */
  hasRevision: boolean;
  /** What each of chartsweep's hook Jobs would do to the cluster. */
  steps: Map<Rendered, OverlayEntry[]>;
}

/** One install or upgrade. */
export interface Operation
  extends Pick<Subject, 'release' | 'steps'>,
    Pick<HelmFlags, 'takeOwnership' | 'createNamespace'> {
  isInstall: boolean;
  helm: 3 | 4;
  how: How;
  /** The files of `crds/`, which only an install writes. */
  crds: Rendered[];
  hooks: Rendered[];
  manifest: Rendered[];
  /** The manifest that Helm compares it with. */
  deployed: Rendered[];
  /** Every CRD in the input. */
  definitions: Rendered[];
}

export interface Forecast {
  serverSide: boolean;
  /** How many objects Helm would write or delete, and how many of them needed a dry run. */
  objects: number;
  tried: number;
  blockers: Blocker[];
  unchecked: Unchecked[];
  warnings: string[];
}

const RECORD_LIMIT = 2 ** 20;

function operationOf({ release, standing, documents, hasRevision, steps }: Subject, flags: HelmFlags): Operation {
  const { serverSide = standing.serverSide, forceConflicts, forceReplace: replace } = flags;
  const { storage, templates } = standing;
  const named = hasRevision || !templates ? documents : withRevisionInNames(documents, storage.revision, templates);
  const objectsOf = (has: (document: Document) => unknown): Rendered[] =>
    named.filter(has).flatMap(({ objects }) => objects);
  return {
    release,
    steps,
    takeOwnership: flags.takeOwnership,
    createNamespace: flags.createNamespace,
    isInstall: !standing.isInstalled,
    helm: flags.helmVersion ?? (serverSide || standing.serverSide ? 4 : 3),
    how: { release, serverSide, migrates: standing.wasPatched, forceConflicts, replace },
    crds: standing.isInstalled ? [] : objectsOf(crdFileOf),
    hooks: flags.hooks === false ? [] : objectsOf((it) => !crdFileOf(it)).filter(hookEventsOf),
    manifest: objectsOf(isInManifest),
    deployed: standing.objects,
    definitions: objectsOf(() => true).filter(({ kind }) => kind === 'CustomResourceDefinition'),
  };
}

function allWanted({
  release: { namespace: home },
  crds,
  hooks,
  manifest,
  deployed,
  steps,
  isInstall,
}: Operation): Wanted[] {
  const events = isInstall ? ['pre-install', 'post-install'] : ['pre-upgrade', 'post-upgrade'];
  const running = hooks.filter((hook) => hookEventsOf(hook)?.some((it) => events.includes(it)));
  return [
    ...[...crds, ...manifest, ...running, ...deployed].map((it) => wantedOf(it, home)),
    ...running.flatMap((it) => accountOf(it, home) ?? []),
    ...[...steps.values()].flat().map((it) => ({ ...it, namespace: it.namespace ?? home })),
    ...(isInstall ? [wantedNamespace(home)] : []),
  ];
}

/** Without `recordBytes`, only the rendered part of the record is known. The chart's files and values add to it. */
function checkRecordSize(
  record: Ref,
  documents: Document[],
  recordBytes: number | undefined,
): Pick<Forecast, 'blockers' | 'warnings'> {
  const text = documents.flatMap((it) => (crdFileOf(it) ? [] : it.text)).join('---');
  const isSmall = text.length < RECORD_LIMIT / 2;
  const bytes = recordBytes ?? (isSmall ? 0 : (gzipSync(JSON.stringify(text), { level: 9 }).length * 4) / 3);
  const size = `Helm's record would take ${recordBytes ? 'about' : 'at least'} ${Math.round(bytes / 1024)} KiB, and its limit is 1024 KiB.`;
  const fix =
    'Leave files out with .helmignore, move CRDs or large data to another release, or use the SQL storage driver.';
  if (bytes > RECORD_LIMIT) return { blockers: [{ ...record, reason: 'invalid', message: size, fix }], warnings: [] };
  return { blockers: [], warnings: bytes > RECORD_LIMIT * (recordBytes ? 0.9 : 0.5) ? [`${size} ${fix}`] : [] };
}

function warningsOf({ write: { verb, type, found, isAssumed } }: Tried): string[] {
  const { holdsData } = kindOf(type);
  return verb === 'delete' && holdsData && !isAssumed
    ? [`Helm will delete ${describe(found.ref)}, and ${holdsData}.`]
    : [];
}

/** Helm 4 refuses these flags only once the pre hooks have run. */
function clashOfFlags({ how: { serverSide, forceConflicts, replace }, isInstall }: Operation): string | undefined {
  if (isInstall) return undefined;
  if (serverSide) return replace ? '--force-replace' : undefined;
  return forceConflicts ? '--force-conflicts' : undefined;
}

/** The values of the release's Secrets, plain and in base64. Very short ones would match any text. */
function secretsOf({ manifest, hooks, deployed }: Operation, writes: Write[]): string[] {
  const live = writes.flatMap(({ type, found }) => (type.resource === 'secrets' && found.live) || []);
  const secrets = [
    ...[...manifest, ...hooks, ...deployed].filter(({ kind }) => kind === 'Secret').map(asStored),
    ...live,
  ];
  const encoded = secrets.flatMap((it) => Object.values((it as { data?: Strings }).data ?? {}).map(String));
  return encoded.flatMap((it) => [it, Buffer.from(it, 'base64').toString().trim()]).filter((it) => it.length >= 4);
}

/** With no record and no flag, nothing says which Helm will install. Helm 4 is the stricter. */
async function warnOfHelm4(reader: Reader, tried: Tried[]): Promise<string[]> {
  const accepted = tried.filter(({ write, verdict }) => write.verb === 'create' && verdict.result);
  const rejected = await concurrently(accepted, async ({ write: { type, next, how, found }, verdict }) => {
    const creation = { type, next, namespace: verdict.result?.metadata.namespace ?? '' };
    const { rejections } = await tryCreate(reader, creation, { ...how, serverSide: true });
    return rejections.some(({ reason }) => reason === 'invalid') ? [describe(found.ref)] : [];
  });
  const names = listSome(rejected.flat());
  return names
    ? [`Helm 4 installs with server-side apply, which would reject ${names}. To see why, give --server-side=true.`]
    : [];
}

async function minorOf(client: Client): Promise<number> {
  const { minor } = await client.request<{ minor: string }>({
    method: 'GET',
    path: '/version',
    what: 'get the version',
  });
  return Number.parseInt(minor, 10);
}

export async function forecast(reader: Client, subject: Subject, flags: HelmFlags): Promise<Forecast> {
  const { release, standing, documents } = subject;
  const { storage, newest, base } = standing;
  const home = release.namespace;
  const operation = operationOf(subject, flags);
  const [find, isInspected] = await Promise.all([lookUp(reader, allWanted(operation)), readAdmission(reader)]);
  const namespace = find(wantedNamespace(home));
  const lacksHome = operation.isInstall && !namespace.live && !namespace.trouble;
  const { writes, ...sequence } = sequenceOf(operation, find, lacksHome);

  const type = builtIn(resourceOf(storage));
  const recordOf = (revision: number): Ref => ({
    group: '',
    kind: type.kind,
    namespace: storage.namespace,
    name: recordName(storage, revision),
  });
  const record = recordOf(storage.revision);
  const next = { apiVersion: 'v1', kind: type.kind, metadata: { name: record.name } } as Rendered;
  const storing: Write = { verb: 'create', found: { ref: record }, type, next, how: operation.how, isAssumed: true };
  let minor: Promise<number> | undefined;
  const tried = await tryTogether([storing, ...writes], {
    reader,
    isInspected,
    standIn: lacksHome ? 'default' : home,
    mayPatch: new Map(),
    serverMinor: () => (minor ??= minorOf(reader)),
  });

  const size = checkRecordSize(record, documents, flags.recordBytes);
  const forecasted: Forecast = {
    serverSide: operation.how.serverSide,
    objects: new Set(writes.flatMap(({ found, isAssumed }) => (isAssumed ? [] : describe(found.ref)))).size,
    tried: new Set(tried.flatMap(({ write, wasSent }) => (wasSent ? describe(write.found.ref) : []))).size,
    blockers: [...size.blockers, ...sequence.blockers],
    unchecked: [
      ...(standing.unread ? [{ ...recordOf(base ?? 1), message: standing.unread }] : []),
      ...sequence.unchecked,
    ],
    warnings: [...size.warnings, ...sequence.warnings, ...tried.flatMap(warningsOf)],
  };
  const { blockers, unchecked, warnings } = forecasted;
  if (newest && (isPending(newest) || newest.status === 'uninstalling'))
    blockers.unshift(pendingRelease(recordOf(newest.number), release, newest, base));
  if (lacksHome && !flags.createNamespace) {
    const message = "It does not exist, and Helm stores the release's record there before it creates any object.";
    blockers.unshift({
      ...namespace.ref,
      reason: 'denied',
      message,
      fix: 'Create it, or give Helm --create-namespace.',
    });
  }
  if (documents.length === 0)
    warnings.unshift(
      `The chart renders nothing, so Helm will delete ${plural(forecasted.objects, 'object')}. A render that fails under --debug looks the same.`,
    );
  const flag = clashOfFlags(operation);
  if (flag) {
    const { serverSide } = operation.how;
    const message = `Helm does not take ${flag} ${serverSide ? 'with' : 'without'} server-side apply.`;
    blockers.unshift({
      ...record,
      reason: 'invalid',
      message,
      fix: `Leave it out, or give Helm --server-side=${!serverSide}.`,
    });
  }
  let secrets: string[] | undefined;
  const secretValues = (): string[] => (secrets ??= secretsOf(operation, writes));
  for (const { write, verdict } of tried) {
    const own = blockersOf(write, verdict, home, secretValues);
    // Helm 3 only logs that it could not delete what the chart has dropped.
    if (write.verb === 'delete' && !write.isHook && operation.helm === 3) {
      warnings.push(
        ...own.map(
          (it) => `${describe(it)} cannot be deleted, so Helm 3 would leave it and Helm 4 would fail. ${it.message}`,
        ),
      );
      continue;
    }
    blockers.push(...own);
    if (verdict.unchecked) unchecked.push({ ...write.found.ref, message: verdict.unchecked });
  }
  if (operation.isInstall && flags.serverSide === undefined && !flags.helmVersion)
    warnings.push(...(await warnOfHelm4(reader, tried)));
  // A hook may run on two events.
  const once = <T>(all: T[]): T[] => [...new Map(all.map((it) => [JSON.stringify(it), it])).values()];
  return { ...forecasted, blockers: once(blockers), unchecked: once(unchecked), warnings: once(warnings) };
}
