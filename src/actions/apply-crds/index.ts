import { resultOf, stragglerOf } from '../../change/builders.ts';
import type { Change, Context, Finding, Straggler } from '../../change/change.ts';
import { creation, DEFINITIONS_AT_ONCE, inTurns, redefinition, untilEstablished } from '../../change/definitions.ts';
import { riskOfRedefining } from '../../change/losses.ts';
import { resourceList } from '../../change/selection.ts';
import { definitionOf } from '../../change/writes/apply.ts';
import { Refusal, UsageError } from '../../errors.ts';
import { lingering, type Observed } from '../../kinds/conditions.ts';
import { type Definition, objectionTo } from '../../kinds/definition.ts';
import { CRDS, unreadiness } from '../../kinds/index.ts';
import { builtIn } from '../../kube/built-in.ts';
import type { Reader } from '../../kube/client.ts';
import { concurrently } from '../../kube/concurrently.ts';
import { describe } from '../../kube/objects.ts';
import * as f from '../../syntax/fields.ts';
import { listSome } from '../../syntax/text.ts';
import type { Action } from '../action.ts';
import { findDefinitions } from './files.ts';
import { mounted, recorded } from './sources.ts';
import { wantedOf } from './wanted.ts';

const schema = f.object({
  names: f.optional(resourceList, 'Only the CRDs with these names. The step then needs no permission on others.'),
  files: f.optional(f.list(f.text()), "Files to apply in place of the chart's crds/: YAML, plain, .gz or .br."),
  chartFiles: f.optional(f.list(f.text()), "Where the chart's crds/ is mounted. chartsweep.jobs fills this in."),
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
  change?: Change;
  finding?: Finding;
  straggler?: Straggler;
  /** Its name, if it needs no change but is not established yet. */
  awaited?: string;
}

async function verdictOn(reader: Reader, definition: Definition): Promise<Verdict> {
  const type = builtIn(CRDS);
  const live = await reader.get<Definition>({ type, name: definition.metadata.name });
  const wanted = wantedOf(definition, live);
  if (!live) return { change: creation(type, wanted) };
  const target = { type, object: live };
  if (live.metadata.deletionTimestamp) {
    return { straggler: stragglerOf(target, 'terminating', { why: `it is being deleted, and ${lingering(live)}` }) };
  }
  const objection = objectionTo(live, wanted.spec);
  if (objection) return { finding: resultOf(target, 'refused', objection.reason, objection.message) };
  const change = redefinition(type, live, wanted, 'outdated');
  if (change?.write?.verb === 'apply')
    return { change: { ...change, intent: 'edit', ...(await riskOfRedefining(reader, live, wanted.spec)) } };
  if (change) return { change };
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
    { of: [CRDS], verbs: ['get', 'create', 'patch'], names: ['$names'] },
    { case: 'records', unless: ['files', 'chartFiles'] },
  ],

  async decide(spec, context) {
    const type = builtIn(CRDS);
    const [definitions, warnings] = await definitionsFor(spec, context);
    const verdicts = await concurrently(
      definitions,
      (packed) => verdictOn(context.reader, definitionOf({ packed })),
      DEFINITIONS_AT_ONCE,
    );
    const findings = verdicts.flatMap(({ finding }) => finding ?? []);
    const refused = findings.filter(({ outcome }) => outcome === 'refused');
    if (refused[0]) {
      throw new Refusal(
        refused[0].reason,
        listSome(
          refused.map((it) => `${describe(it)}: ${it.message}`),
          5,
          ' ',
        ),
      );
    }
    return {
      changes: inTurns(verdicts.flatMap(({ change }) => change ?? [])),
      findings,
      pending: verdicts.flatMap(({ straggler }) => straggler ?? []),
      warnings,
      verify: untilEstablished(
        type,
        verdicts.flatMap(({ awaited }) => awaited ?? []),
      ),
    };
  },
};
