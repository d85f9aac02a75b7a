// Reads a plan, and explains its mistakes.

import * as v from 'valibot';
import type { Action } from '../actions/action.ts';
import { applies } from '../rbac/permissions.ts';
import { UsageError } from '../util/errors.ts';
import { type HookEvent, isDelete, isRollback } from '../util/events.ts';
import { check, type Problem } from '../util/fields.ts';
import { decodeText, escaped } from '../util/text.ts';
import { isMapping, locator, type Path, readYaml, YamlError } from '../util/yaml.ts';
import { actions, checkWhen, planSchemaWith, type StepFields, stepSchema } from './schema.ts';
import { type ClientFor, expandShortNames } from './short-names.ts';

export interface Step extends StepFields {
  action: string;
  spec: unknown;
  /** Its own, or else its action's. Undefined when neither has any. */
  events?: HookEvent[];
  /** It is on `failure`, and not merely by its action's default. */
  asksForFailure?: true;
}

export interface Plan {
  name?: string;
  restoreOnFailure?: boolean;
  protectedNamespaces?: string[];
  steps: Step[];
}

export const MAX_PLAN_BYTES = 512 * 1024;
export const MAX_STEPS = 200;
const MOST_PROBLEMS_SHOWN = 50;

const under = (prefix: Path, problems: Problem[]): Problem[] =>
  problems.map((it) => ({ ...it, path: [...prefix, ...it.path] }));

export function defaultEventsOf({ defaultEvents }: Action<unknown>, spec: object): HookEvent[] | undefined {
  return defaultEvents && applies(defaultEvents, spec) ? defaultEvents.events : undefined;
}

function eventsOf(action: Action<unknown>, spec: object, given: HookEvent[] | undefined): HookEvent[] | undefined {
  const events = given ?? defaultEventsOf(action, spec);
  const { extraEvents } = action;
  return extraEvents && applies(extraEvents, spec) ? [...new Set([...(events ?? []), ...extraEvents.events])] : events;
}

function readStep(input: unknown, needsEvents: boolean): { step?: Step; problems: Problem[] } {
  if (!isMapping(input)) return { problems: check(stepSchema, input).problems };
  const keys = Object.keys(input).filter((key) => Object.hasOwn(actions, key));
  const { value, problems } = check(stepSchema, {
    ...input,
    ...Object.fromEntries(keys.map((key) => [key, input[key] ?? {}])),
  });
  const add = (path: Path, message: string): number => problems.push({ path, message });
  const [key = ''] = keys;
  if (keys.length > 1) add([], `has ${keys.length} actions (${keys.join(', ')}); start each with its own "- "`);
  // A mistyped action has already been reported, as an unknown field.
  if (keys.length === 0 && value) add([], `has no action. Expected one of: ${Object.keys(actions).join(', ')}`);
  if (input.once && input.name === undefined && value?.once !== false) add(['once'], 'needs the step to have a name');

  const action = actions[key];
  const spec = action && check(action.schema, input[key] ?? {}).value;
  if (!action || !spec) return { problems };
  const events = eventsOf(action, spec, value?.events);
  problems.push(...under([key], action.check?.(spec) ?? []));
  for (const event of events?.filter((it) => action.neverOn?.events.includes(it)) ?? []) {
    add([key], `cannot run on ${event}: ${action.neverOn?.why}`);
  }
  if (needsEvents && !events && input.events === undefined)
    add([], `needs "events", since this ${key} has no default ones`);
  if (!value) return { problems };
  if (value.when) problems.push(...under(['when'], checkWhen(value.when, events)));
  const { [key]: _, ...fields }: StepFields & Record<string, unknown> = value;
  const asksForFailure = eventsOf(action, spec, value.events ?? [])?.includes('failure') || undefined;
  return { step: { ...fields, action: key, spec, events, asksForFailure }, problems };
}

const stopsForInstall = ({ action, events = [] }: Step): boolean =>
  actions[action]?.holds === 'takes' && (events.includes('pre-install') || events.includes('rollout'));

export function readPlan(document: unknown, needsEvents: boolean): { plan: Plan; problems: Problem[] } {
  if (Array.isArray(document)) throw new YamlError('it is a list; put the steps under "steps:"');
  const { value, problems } = check(planSchemaWith(v.unknown()), document);
  const inputs: unknown[] = isMapping(document) && Array.isArray(document.steps) ? document.steps : [];
  if (inputs.length > MAX_STEPS) throw new YamlError(`it has more than the limit of ${MAX_STEPS} steps`);
  const names = new Set<string>();
  const restoresByDefault: Step[] = [];
  const steps = inputs.flatMap((input, index) => {
    const { step, problems: own } = readStep(input, needsEvents);
    if (step?.name && names.has(step.name))
      own.push({ path: ['name'], message: `another step is named "${step.name}"` });
    if (step?.name) names.add(step.name);
    for (const problem of under(['steps', index], own)) problems.push(problem);
    if (step && actions[step.action]?.holds === 'releases' && !(input as Step).events) restoresByDefault.push(step);
    return step ?? [];
  });
  // What a step stops for an install has to come back after it too.
  if (steps.some(stopsForInstall))
    for (const step of restoresByDefault) step.events = [...(step.events ?? []), 'post-install'];
  const { name, restoreOnFailure, protectedNamespaces } = value ?? {};
  return { plan: { name, restoreOnFailure, protectedNamespaces, steps }, problems };
}

function formatPath(path: Path): string {
  const parts = path.map((key) => (typeof key === 'number' ? `[${key}]` : `.${key}`));
  return parts.join('').replace(/^\./, '') || 'the plan';
}

/** Text from a web page brings characters that a message would show as a space, or not at all. */
function withHiddenCause(message: string): string {
  const [hidden] = /[\u00a0\u00ad\u200b\u202f\u2060\ufeff]/.exec(message) ?? [];
  if (!hidden) return message;
  const what = /[\u00a0\u202f]/.test(hidden) ? 'a no-break space' : 'an invisible character';
  return `${message} (it has ${what}, ${escaped(hidden).toUpperCase().replace('\\U', 'U+')})`;
}

export function explain(problems: Problem[], text: string, source: string): string[] {
  const shown = problems.slice(0, MOST_PROBLEMS_SHOWN);
  const locate = locator(
    text,
    shown.map(({ path }) => path),
  );
  const lines = shown
    .map((problem) => ({ ...problem, ...locate(problem.path) }))
    .sort((a, b) => a.line - b.line || a.column - b.column)
    .map(
      ({ line, column, path, message }) =>
        `${source}:${line}:${column}: ${withHiddenCause(`${formatPath(path)}: ${message}`)}`,
    );
  const rest = problems.length - lines.length;
  return rest > 0 ? [...lines, `and ${rest} more`] : lines;
}

export class PlanError extends UsageError {
  constructor(readonly problems: string[]) {
    super(problems.join('\n'));
  }
}

/** Gives a `YamlError` its place in the source. */
function located<T>(source: string, read: () => T): T {
  try {
    return read();
  } catch (error) {
    if (!(error instanceof YamlError)) throw error;
    const place = error.place ? `:${error.place.line}:${error.place.column}` : '';
    throw new PlanError([`${source}${place}: ${error.message}`]);
  }
}

function openPlan(bytes: Uint8Array, source: string): { text: string; document: unknown } {
  if (bytes.length > MAX_PLAN_BYTES) throw new PlanError([`${source}: it is larger than the limit of 512 KiB`]);
  const text = decodeText(bytes);
  return { text, document: located(source, () => readYaml(text)) };
}

function checkedPlan(document: unknown, text: string, source: string, needsEvents: boolean): Plan {
  const { plan, problems } = located(source, () => readPlan(document, needsEvents));
  if (problems.length) throw new PlanError(explain(problems, text, source));
  return plan;
}

/**
 * Reads a plan, or throws every mistake in it. `source` names it in messages.
 * `needsEvents` is for a run on an event, where a step with no events would silently never run.
 */
export function parsePlan(bytes: Uint8Array, source: string, { needsEvents = false } = {}): Plan {
  const { text, document } = openPlan(bytes, source);
  return checkedPlan(document, text, source, needsEvents);
}

/** The same with a cluster at hand, which is asked what the short names of custom types stand for. */
export async function parsePlanOn(
  bytes: Uint8Array,
  source: string,
  needsEvents: boolean,
  clientFor: ClientFor,
): Promise<Plan> {
  const { text, document } = openPlan(bytes, source);
  const ambiguous = await expandShortNames(document, clientFor);
  if (ambiguous.length > 0) throw new PlanError(explain(ambiguous, text, source));
  return checkedPlan(document, text, source, needsEvents);
}

/** With no event, every step runs but those that are only for a deletion, a rollback or a failure. */
export function runsOn({ events }: Step, event: HookEvent | undefined): boolean {
  if (event) return events?.includes(event) ?? false;
  return !events?.every((it) => isDelete(it) || isRollback(it) || it === 'failure');
}
