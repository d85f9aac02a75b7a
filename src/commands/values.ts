// The plans in a chart's values: chartsweep's own values, a dependency's under any alias, or several in an umbrella's.
import { explain, type Plan, PlanError, readPlan } from '../plan/plan.ts';
import { actions } from '../plan/schema.ts';
import type { Problem } from '../util/fields.ts';
import { valueAt } from '../util/paths.ts';
import { nearest } from '../util/spelling.ts';
import { listSome } from '../util/text.ts';
import { isMapping, type Path } from '../util/yaml.ts';

type Values = Record<string, unknown>;

export interface Section {
  path: string[];
  values: Values;
}

export interface Names {
  release?: string;
  namespace?: string;
}

const PLAN_FIELDS = ['name', 'restoreOnFailure', 'protectedNamespaces', 'steps'];
/** A plan with one of these is no mistyped plan. `timeout` or `dryRun` might well be. */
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

/** None for what can only be meant as a plan. */
export function sectionsOf(document: unknown): Section[] {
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

export interface Checked {
  plans: Plan[];
  warnings: string[];
}

export function checkValues(
  document: unknown,
  sections: Section[],
  text: string,
  source: string,
  names: Names,
): Checked {
  const unknown = new Map<string, string>();
  function render(value: unknown, path: Path): unknown {
    if (Array.isArray(value)) return value.map((item, index) => render(item, [...path, index]));
    if (isMapping(value)) {
      const keyOf = (key: string): string => String(render(key, [...path, fill(key)]));
      return Object.fromEntries(
        Object.entries(value).map(([key, it]) => [keyOf(key), render(it, [...path, fill(key)])]),
      );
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
  const plans = sections.map(({ path, values }) => {
    // To Helm, null takes a value away.
    const fields = Object.entries(values).filter(([key, value]) => isPlanField(key) && value !== null);
    const read = readPlan(render({ steps: [], ...Object.fromEntries(fields) }, path), values.mode !== 'job');
    problems.push(...read.problems.map((problem) => ({ ...problem, path: [...path, ...problem.path] })));
    return read.plan;
  });
  const certain = problems.filter(({ path }) => !unknown.has(JSON.stringify(path)));
  if (certain.length > 0) throw new PlanError(explain(certain, text, source));
  const templates = listSome([...new Set(unknown.values())].map((it) => JSON.stringify(it)));
  const unchecked = problems.length > 0 ? ', so the steps that it leaves in doubt are not counted' : '';
  const warning = `Only Helm can work out ${templates}${unchecked}. To check that too, validate the output of "helm template".`;
  return { plans, warnings: unknown.size > 0 ? [warning] : [] };
}
