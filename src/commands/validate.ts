// `validate` checks a plan, a chart's values or its rendered Jobs. It needs no cluster.

import { looksRendered, MAX_RENDERED_BYTES } from '../helm/rendered.ts';
import { explain, MAX_PLAN_BYTES, type Plan, PlanError, parsePlan, readPlan } from '../plan/plan.ts';
import { actions } from '../plan/schema.ts';
import type { Problem } from '../util/fields.ts';
import { valueAt } from '../util/paths.ts';
import { decodeText, listSome, nearest, plural, printable } from '../util/text.ts';
import { isMapping, type Path, readYaml, YamlError } from '../util/yaml.ts';
import { EXIT, type Host, print } from './common/host.ts';
import { readInput } from './common/input.ts';
import type { PlanFlags } from './common/options.ts';
import { neverRestored } from './preview/advice.ts';
import { readHelmsOutput } from './preview/jobs.ts';

/** chartsweep's values in a file: its own, a dependency's under any alias, or one of several in an umbrella chart's. */
interface Section {
  path: string[];
  values: Record<string, unknown>;
}

type Names = Pick<PlanFlags, 'release' | 'namespace' | 'event'>;

const PLAN_FIELDS = ['name', 'restoreOnFailure', 'protectedNamespaces', 'steps'];
/** These keys show that a file is values. `timeout` or `dryRun` do not: they might be mistakes in a plan. */
const ONLY_IN_VALUES = ['image', 'mode', 'global'];
const TEMPLATE = /\{\{-?(.*?)-?\}\}/gs;

/** A near miss is left to the plan's reader, which names the field that was meant. */
const isPlanField = (key: string): boolean => Boolean(nearest(key, PLAN_FIELDS, 2));

const hasAction = (step: unknown): boolean =>
  isMapping(step) && Object.keys(step).some((it) => Object.hasOwn(actions, it));

function sectionsUnder(values: unknown, path: string[]): Section[] {
  if (!isMapping(values)) return [];
  const { steps } = values;
  const isOurs = path.at(-1) === 'chartsweep' || (Array.isArray(steps) && steps.some(hasAction));
  if (isOurs) return [{ path, values }];
  return Object.entries(values).flatMap(([key, child]) => sectionsUnder(child, [...path, key]));
}

/** Finds chartsweep's values in a document. A plan has none. */
function sectionsOf(document: unknown): Section[] {
  if (!isMapping(document) || document.kind === 'Plan' || document.apiVersion === 'chartsweep/v1') return [];
  if (!('steps' in document)) return sectionsUnder(document, []);
  return ONLY_IN_VALUES.some((key) => key in document) ? [{ path: [], values: document }] : [];
}

/** What the simplest templates give. Undefined for any other, which only Helm can work out. */
function valueOfTemplate(code: string, document: unknown, { release, namespace }: Names): string | undefined {
  if (code === '.Release.Name') return release ?? 'release-name';
  if (code === '.Release.Namespace') return namespace ?? 'default';
  const value = /^\.Values\.global(\.\w+)+$/.test(code) ? valueAt(document, code.split('.').slice(2)) : undefined;
  return typeof value === 'string' && value ? value : undefined;
}

interface Checked {
  form: keyof typeof SUBJECTS;
  plans: Plan[];
  warnings: string[];
}

function checkValues(document: unknown, sections: Section[], text: string, source: string, names: Names): Checked {
  // By path, the texts with a template that only Helm can work out.
  const unknown = new Map<string, string>();
  function render(value: unknown, path: Path): unknown {
    if (Array.isArray(value)) return value.map((item, index) => render(item, [...path, index]));
    if (isMapping(value)) {
      const entries = Object.entries(value).map(([key, it]) => ({ key, it, at: [...path, fill(key)] }));
      return Object.fromEntries(entries.map(({ key, it, at }) => [fill(key, at), render(it, at)]));
    }
    return typeof value === 'string' ? fill(value, path) : value;
  }
  // Two different templates must not come to the same name.
  const standIns = new Map<string, string>();
  const fill = (written: string, path?: Path): string =>
    written.replace(TEMPLATE, (_, code: string) => {
      const known = valueOfTemplate(code.trim(), document, names);
      if (known !== undefined) return known;
      if (path) unknown.set(JSON.stringify(path), written);
      if (!standIns.has(code)) standIns.set(code, `x${standIns.size}`);
      return standIns.get(code) ?? '';
    });

  const problems: Problem[] = [];
  const placed = sections.map(({ path, values }) => {
    // To Helm, null takes a value away.
    const fields = Object.entries(values).filter(([key, value]) => isPlanField(key) && value !== null);
    const read = readPlan(render({ steps: [], ...Object.fromEntries(fields) }, path), values.mode !== 'job');
    problems.push(...read.problems.map((problem) => ({ ...problem, path: [...path, ...problem.path] })));
    return { plan: read.plan, onEvents: (values.mode ?? 'hooks') === 'hooks' };
  });
  const certain = problems.filter(({ path }) => !unknown.has(JSON.stringify(path)));
  if (certain.length > 0) throw new PlanError(explain(certain, text, source));
  const templates = listSome([...new Set(unknown.values())].map((it) => JSON.stringify(it)));
  const unchecked = problems.length > 0 ? ', so the steps that it leaves in doubt are not counted' : '';
  const warning = `Only Helm can work out ${templates}${unchecked}. To check that too, validate the output of "helm template".`;
  const warnings = [...(unknown.size > 0 ? [warning] : []), ...neverRestored(placed)];
  return { form: 'values', plans: placed.map(({ plan }) => plan), warnings };
}

const SUBJECTS = { plan: 'The plan is', values: 'The values are', rendered: 'The rendered Jobs are' };

function documentIn(text: string): unknown {
  try {
    return readYaml(text);
  } catch (error) {
    // Reading it as a plan says where the mistake is.
    if (!(error instanceof YamlError)) throw error;
    return undefined;
  }
}

/** Throws every mistake in it. */
export function checkFile(bytes: Uint8Array, source: string, flags: Names): Checked {
  const text = decodeText(bytes);
  if (looksRendered(text)) {
    const { jobs, warnings } = readHelmsOutput(bytes, source);
    // Each of a chart's Jobs carries the whole plan.
    const plans = [...new Map(jobs.map(({ planText, plan }) => [planText, plan])).values()];
    return { form: 'rendered', plans, warnings: [...warnings, ...neverRestored(jobs)] };
  }
  const document = bytes.length <= MAX_PLAN_BYTES ? documentIn(text) : undefined;
  const sections = sectionsOf(document);
  if (sections.length === 0)
    return { form: 'plan', plans: [parsePlan(bytes, source, { needsEvents: Boolean(flags.event) })], warnings: [] };
  return checkValues(document, sections, text, source, flags);
}

export async function validate(host: Host, flags: PlanFlags, path?: string): Promise<number> {
  const { bytes, source } = await readInput(host, path, MAX_RENDERED_BYTES);
  const { form, plans, warnings } = checkFile(bytes, source, flags);
  const steps = plans
    .flatMap((plan) => plan.steps)
    .map(({ name, action, events }) => ({ name: name ?? action, action, events: events ?? [] }));
  const count = plural(steps.length, 'step') + (plans.length > 1 ? ` in ${plans.length} plans` : '');
  const lines = [...warnings.map((warning) => `Warning: ${printable(warning)}`), `${SUBJECTS[form]} valid: ${count}.`];
  const json = { kind: 'Validation', valid: true, steps, ...(warnings.length > 0 && { warnings }) };
  print(host, flags, json, () => lines.join('\n'));
  return EXIT.succeeded;
}
