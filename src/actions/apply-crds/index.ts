import { pendingOf, resultOf } from '../../change/builders.ts';
import type { Change, Context, Finding, PendingResource } from '../../change/change.ts';
import { asEdit, metadataChange } from '../../change/metadata.ts';
import { definitionOf } from '../../change/writes/apply.ts';
import { creation, DEFINITIONS_AT_ONCE, inTurns, redefinition, untilEstablished } from '../../crds/definitions.ts';
import { findDefinitions } from '../../crds/files.ts';
import { objectionsTo } from '../../crds/objections.ts';
import type { OwnRecords } from '../../crds/release-versions.ts';
import { wantedOf } from '../../crds/wanted.ts';
import { releaseOf, storageOf } from '../../helm/storage.ts';
import { builtIn } from '../../kube/built-in.ts';
import { concurrently } from '../../kube/concurrently.ts';
import { keepMarkOn } from '../../ownership/keep-marks.ts';
import { inProgress, lingering, type Observed } from '../../resources/conditions.ts';
import type { Definition } from '../../resources/definition.ts';
import { CRDS, unreadiness } from '../../resources/index.ts';
import { resourceList } from '../../resources/selection.ts';
import { Refusal, UsageError } from '../../util/errors.ts';
import * as f from '../../util/fields.ts';
import { listSome } from '../../util/text.ts';
import type { Action } from '../action.ts';
import { foreignOwnership, isInOwnManifest } from './owner.ts';
import { mounted, recorded } from './sources.ts';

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
  storageNamespace: f.optional(
    f.namespaceName,
    "Where Helm keeps the release's records. The default is the release's namespace.",
  ),
  driver: f.optional(f.oneOf(['secret', 'configmap']), "Helm's storage driver. The default is secret."),
});

type Spec = f.Infer<typeof schema>;

/** The step's CRDs, packed, and its warnings. */
async function definitionsFor(spec: Spec, context: Context): Promise<[Buffer[], string[]]> {
  const paths = spec.files ?? spec.chartFiles;
  const source = paths ? mounted(paths, context) : await recorded(spec, context);
  const { definitions, others } = await findDefinitions(source.files);
  const names = [...new Set(spec.names ?? definitions.keys())];
  const missing = names.filter((name) => !definitions.has(name));
  if (missing.length > 0 || names.length === 0) {
    throw new Refusal('empty', `${source.inWords} no CRD${missing.length ? ` named ${listSome(missing)}` : ''}.`);
  }
  const warnings = others.length ? [`Only CRDs are applied, so this is left out: ${listSome(others)}.`] : [];
  return [names.flatMap((name) => definitions.get(name)?.packed ?? []), warnings];
}

interface Verdict {
  changes?: Change[];
  finding?: Finding;
  pendingResource?: PendingResource;
  /** Its name, if it needs no change but is not established yet. */
  awaited?: string;
}

/** Helm deletes a CRD that leaves the release's templates, with all its objects, unless the live one has this. */
const HELM_KEEPS = { 'helm.sh/resource-policy': 'keep' };

async function verdictOn(context: Context, definition: Definition, own?: OwnRecords): Promise<Verdict> {
  const { reader } = context;
  const type = builtIn(CRDS);
  const live = await reader.get<Definition>({ type, name: definition.metadata.name });
  const wanted = wantedOf(definition, live);
  if (!live) return { changes: [creation(type, wanted)] };
  const target = { type, object: live };
  if (live.metadata.deletionTimestamp) {
    return {
      pendingResource: pendingOf(target, 'terminating', inProgress(`it is being deleted, and ${lingering(live)}`)),
    };
  }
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
  return {
    finding: resultOf(target, 'unchanged', 'up-to-date', 'it already has this definition'),
    awaited: unreadiness(CRDS, live as Observed) && wanted.name,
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
  needs: [
    { of: [CRDS], verbs: ['get', 'create', 'patch'], names: ['$names', '$chartNames'] },
    // Only a definition that could harm the objects is refused without this.
    { of: ['$names', '$chartNames'], verbs: ['list'], if: ['custom'], everywhere: true, optional: true },
    { case: 'records', unless: ['files', 'chartFiles'] },
  ],

  async decide(spec, context) {
    const type = builtIn(CRDS);
    const [definitions, warnings] = await definitionsFor(spec, context);
    const own =
      spec.files || spec.chartFiles
        ? undefined
        : { release: releaseOf(spec, context), storage: storageOf(spec, context) };
    const verdicts = await concurrently(
      definitions,
      (packed) => verdictOn(context, definitionOf({ packed }), own),
      DEFINITIONS_AT_ONCE,
    );
    return {
      changes: inTurns(verdicts.flatMap(({ changes = [] }) => changes)),
      findings: verdicts.flatMap(({ finding }) => finding ?? []),
      pending: verdicts.flatMap(({ pendingResource }) => pendingResource ?? []),
      warnings,
      verify: untilEstablished(
        type,
        verdicts.flatMap(({ awaited }) => awaited ?? []),
      ),
    };
  },
};
