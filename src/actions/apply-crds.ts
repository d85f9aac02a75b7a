import { createReadStream } from 'node:fs';
import { buffer } from 'node:stream/consumers';
import { pendingOf } from '../change/builders.ts';
import type { Context, Decision, PendingResource } from '../change/change.ts';
import { asEdit, metadataChange } from '../change/metadata.ts';
import { definitionOf } from '../change/writes/apply.ts';
import {
  creation,
  DEFINITIONS_AT_ONCE,
  foreignOwnership,
  inTurns,
  isInOwnManifest,
  redefinition,
  wantedOf,
} from '../crds/definitions.ts';
import { type File, findDefinitions, MAX_BYTES } from '../crds/files.ts';
import { type OwnRecords, objectionsTo } from '../crds/objections.ts';
import { findOwn } from '../helm/history.ts';
import { releaseOf, storageOf } from '../helm/storage.ts';
import { releaseStore } from '../helm/store.ts';
import { builtIn, CRDS } from '../kube/built-in.ts';
import { concurrently } from '../kube/concurrently.ts';
import { keepMarkOn } from '../ownership/keep-marks.ts';
import { failed, inProgress, lingering, type Observed } from '../resources/conditions.ts';
import type { Definition } from '../resources/definition.ts';
import { unreadiness } from '../resources/index.ts';
import { resourceList } from '../resources/selection.ts';
import { codeOf, messageOf, Refusal, UsageError } from '../util/errors.ts';
import * as f from '../util/fields.ts';
import { listSome } from '../util/text.ts';
import { type Action, combine, unchanged } from './action.ts';
import { noRecord, storageFields } from './records.ts';

const schema = f.object({
  names: f.optional(
    resourceList,
    'Only the CRDs with these names. The step may then list their objects, and write no other CRD.',
  ),
  files: f.optional(f.list(f.text()), "Files to apply in place of the chart's crds/: YAML, plain, .gz or .br."),
  chartFiles: f.optional(f.list(f.text()), "Where the chart's crds/ is mounted. chartsweep.jobs fills this in."),
  chartNames: f.optional(
    resourceList,
    "The CRDs in the step's files, for its permissions. chartsweep.jobs fills this in.",
  ),
  ...storageFields,
});

type Spec = f.Infer<typeof schema>;

const type = builtIn(CRDS);

const CAUSES: Record<string, string> = {
  ENOENT: 'there is no such file',
  EISDIR: 'it is a directory. Name each of its files',
};

/** One byte more than the limit is enough to refuse a file, however long it is. */
const readStart = (path: string): Promise<Buffer> => buffer(createReadStream(path, { end: MAX_BYTES }));

function unreadable(error: unknown): never {
  throw new SyntaxError(CAUSES[codeOf(error) ?? ''] ?? messageOf(error));
}

/** The files of a chart that Helm installs as CRDs. */
const CRD_FILE = /^crds\/.*\.([yY][aA]?[mM][lL]|[jJ][sS][oO][nN])$/;

/** The step's files, and the start of a sentence on what they lack. A rollback's record has the chart of its target. */
async function filesOf(spec: Spec, context: Context): Promise<[File[], string]> {
  const { reader, readFile = readStart } = context;
  const paths = spec.files ?? spec.chartFiles;
  if (paths)
    return [paths.map((name) => ({ name, read: () => readFile(name).catch(unreadable) })), "The step's files have"];
  const store = releaseStore(reader, storageOf(spec, context), 'empty');
  const own = (await findOwn(store))?.newest;
  const hint = 'If the records are elsewhere, set "storageNamespace" or "driver". Without Helm, give the step "files".';
  if (!own) throw noRecord(store.storage, hint);
  const files = (await store.read(own)).files().filter(({ name }) => CRD_FILE.test(name));
  return [
    files.map(({ name, data }) => ({ name, read: async () => Buffer.from(data ?? '', 'base64') })),
    `Helm records only the top chart's crds/, and a subchart's must come through chartsweep.jobs. Revision ${own.number} has`,
  ];
}

/** The step's CRDs, packed, and its warnings. */
async function definitionsFor(spec: Spec, context: Context): Promise<[Buffer[], string[]]> {
  const [files, source] = await filesOf(spec, context);
  const { definitions, others } = await findDefinitions(files);
  const names = [...new Set(spec.names ?? definitions.keys())];
  const missing = names.filter((name) => !definitions.has(name));
  if (missing.length > 0 || names.length === 0)
    throw new Refusal('empty', `${source} no CRD${missing.length ? ` named ${listSome(missing)}` : ''}.`);
  const warnings = others.length ? [`Only CRDs are applied, so this is left out: ${listSome(others)}.`] : [];
  return [names.flatMap((name) => definitions.get(name)?.packed ?? []), warnings];
}

/** Helm deletes a CRD that leaves the release's templates, with all its objects, unless the live one has this. */
const HELM_KEEPS = { 'helm.sh/resource-policy': 'keep' };

/** `awaited` is the name of a CRD that needs no change, but is not established yet. */
type Verdict = Decision & { awaited?: string };

async function decideOne(context: Context, definition: Definition, own?: OwnRecords): Promise<Verdict> {
  const { reader } = context;
  const live = await reader.get<Definition>({ type, name: definition.metadata.name });
  const wanted = wantedOf(definition, live);
  if (!live) return { changes: [creation(type, wanted)] };
  const target = { type, object: live };
  if (live.metadata.deletionTimestamp)
    return { pending: [pendingOf(target, 'terminating', inProgress(`it is being deleted, and ${lingering(live)}`))] };
  const isHelms = isInOwnManifest(live, context);
  const annotations = isHelms ? { ...wanted.annotations, ...HELM_KEEPS } : wanted.annotations;
  const change = redefinition(type, live, { ...wanted, annotations }, 'outdated');
  if (change?.write?.verb === 'apply') {
    const ownership = await foreignOwnership(target, definition, context);
    const objections = await objectionsTo(reader, live, wanted.spec, own);
    // A CRD whose definition is kept must outlive the upgrade too.
    const mayBeKept = ownership || keepMarkOn(live, { ownOnly: true });
    const protection = isHelms && mayBeKept && metadataChange(target, { annotations: HELM_KEEPS }, 'outdated');
    const first = protection ? [{ ...asEdit(protection), stage: -1 }] : [];
    return { changes: [...first, { ...change, op: 'edit', ownership, objections }] };
  }
  // It only finishes an interrupted write.
  if (change) return { changes: [{ ...change, op: 'revert' }] };
  const awaited = unreadiness(CRDS, live as Observed) && wanted.name;
  return { ...unchanged(target, 'up-to-date', 'it already has this definition'), awaited };
}

/** A `verify` that waits until these CRDs, and those that the step has written, are established. */
function untilEstablished(names: string[]): Decision['verify'] {
  const established = new Set<string>();
  return async (reader, done) => {
    async function look(name: string): Promise<PendingResource[]> {
      if (established.has(name)) return [];
      const live = await reader.get<Observed>({ type, name });
      const unmet = live ? unreadiness(CRDS, live) : failed('it has been deleted');
      if (!unmet) established.add(name);
      return unmet ? [{ group: type.group, kind: type.kind, name, reason: 'not-established', ...unmet }] : [];
    }
    const all = new Set([...names, ...done.map(({ object }) => object.metadata.name)]);
    return (await concurrently(all, look, DEFINITIONS_AT_ONCE)).flat();
  };
}

export const applyCRDs: Action<Spec> = {
  description: "Create and update the chart's CRDs, and wait until they are established.",
  schema,
  check: (spec) =>
    (['chartFiles', 'storageNamespace', 'driver'] as const)
      .filter((key) => spec.files && spec[key])
      .map((key) => ({ path: [key], message: "has no use with files, since the chart's crds/ is not read" })),
  checkRun({ files, chartFiles }, { release }) {
    if (files || chartFiles || release) return;
    throw new UsageError('applyCRDs does not know whose CRDs to apply. Pass --release, or give the step "files".');
  },
  defaultEvents: { events: ['pre-install', 'pre-upgrade'] },
  backups: 'required',
  notUnderArgoCd: { unless: ['files'], why: "which applies the chart's crds/ itself" },
  permissions: [
    { of: [CRDS], verbs: ['get', 'create', 'patch'], names: ['$names', '$chartNames'] },
    // Only a definition that could harm the objects is refused without this.
    { of: ['$names', '$chartNames'], verbs: ['list'], if: ['custom'], everywhere: true, optional: true },
    { case: 'records', unless: ['files', 'chartFiles'] },
  ],

  async decide(spec, context) {
    const [definitions, warnings] = await definitionsFor(spec, context);
    const isRecorded = !spec.files && !spec.chartFiles;
    const own = isRecorded ? { release: releaseOf(spec, context), storage: storageOf(spec, context) } : undefined;
    const decideOn = (packed: Buffer): Promise<Verdict> => decideOne(context, definitionOf({ packed }), own);
    const verdicts = await concurrently(definitions, decideOn, DEFINITIONS_AT_ONCE);
    const all = combine(verdicts);
    const verify = untilEstablished(verdicts.flatMap(({ awaited }) => awaited ?? []));
    return { ...all, changes: inTurns(all.changes), warnings, verify };
  },
};
