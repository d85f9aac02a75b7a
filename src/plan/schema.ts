// The one source of the plan's types, its validation, its JSON Schema and the chart's.

import * as v from 'valibot';
import type { Action } from '../actions/action.ts';
import { ACTIONS } from '../actions/index.ts';
import { goalField, goalPermissions, misfitOf } from '../change/goals.ts';
import { WAIVABLE } from '../guards/guard.ts';
import { DRIVERS } from '../helm/storage.ts';
import { type Permission, selectionPermissions } from '../rbac/permissions.ts';
import { anyResourceFields, checkSelection } from '../resources/selection.ts';
import { EVENTS, type HookEvent, isRollback } from '../util/events.ts';
import * as f from '../util/fields.ts';
import { parseRange } from '../util/version.ts';

/** Never a number, since Helm would make 1.1 of 1.10. */
const range = f.text(parseRange, { type: 'string', minLength: 1 });

const lookup = f.object({
  ...anyResourceFields,
  where: f.optional(goalField, "Only objects in this state: any value of wait's for."),
  chartVersion: f.optional(range, 'Only objects whose helm.sh/chart label has a version in this range.'),
});

const conditions = f.object({
  exists: f.optional(lookup, 'Some object matches this selection.'),
  absent: f.optional(lookup, 'No object matches this selection.'),
  fromVersion: f.optional(range, "The release's chart, as last deployed before this revision, is in this range."),
  storageNamespace: f.optional(f.namespaceName, "For fromVersion: where Helm's records are, if not with the release."),
  driver: f.optional(f.oneOf(DRIVERS), "For fromVersion: Helm's storage. The default is either."),
});

export const whenSchema = v.pipe(conditions, v.metadata({ minProperties: 1 }));

export type When = f.Infer<typeof whenSchema>;
export type Lookup = f.Infer<typeof lookup>;

export const LOOKUPS = ['exists', 'absent'] as const;

/** What each of `exists` and `absent` needs. */
export const LOOKUP_PERMISSIONS: Permission[] = [...selectionPermissions(), ...goalPermissions('where')];

export const NO_VERSION_ON_ROLLBACK =
  'a rollback runs the hooks of an earlier revision, which cannot see the later ones';

function checkLookup(lookup: Lookup): f.Problem[] {
  const { where, resources } = lookup;
  const message =
    where === 'absent'
      ? 'no object is "absent". Use the condition "absent" instead'
      : where && misfitOf(where, resources);
  return [...checkSelection(lookup), ...(message ? [{ path: ['where'], message }] : [])];
}

export function checkWhen(when: When, events: HookEvent[] = []): f.Problem[] {
  const problems = LOOKUPS.flatMap((key) =>
    (when[key] ? checkLookup(when[key]) : []).map(({ path, message }) => ({ path: [key, ...path], message })),
  );
  if (when.fromVersion) {
    for (const event of events.filter(isRollback))
      problems.push({ path: ['fromVersion'], message: `cannot be judged on ${event}: ${NO_VERSION_ON_ROLLBACK}` });
  } else {
    if (!when.exists && !when.absent) problems.push({ path: [], message: 'needs exists, absent or fromVersion' });
    for (const key of (['storageNamespace', 'driver'] as const).filter((it) => when[it]))
      problems.push({ path: [key], message: 'means nothing without fromVersion' });
  }
  return problems;
}

export const actions: Record<string, Action<unknown>> = ACTIONS;

const once = f.field<boolean | string>({ type: ['boolean', 'string', 'number'], minLength: 1 }, (input) => {
  const value = f.readBoolean(input) ?? f.readText(input);
  if (value === '') throw new SyntaxError('must be true, or a key that is not empty');
  return value;
});

const NAMESPACE_PATTERN = /^([a-z0-9][-a-z0-9]*\*?|\*)$/;

function parseNamespacePattern(text: string): string {
  if (NAMESPACE_PATTERN.test(text)) return text;
  throw new SyntaxError(`${JSON.stringify(text)} is not a namespace, or a prefix followed by "*"`);
}

// `- restore:` with nothing after it means the same as `- restore: {}`.
const actionFields = Object.fromEntries(
  Object.entries(actions).map(([key, { schema, description }]) => [key, v.nullish(f.required(schema, description))]),
);

const stepFields = {
  name: f.optional(f.identifier, 'Shown in the report. Required with once.'),
  events: f.optional(f.list(f.oneOf(EVENTS)), "The events that the step runs on. The default is the action's own."),
  when: f.optional(whenSchema, "Skip the step unless all of these conditions hold at the step's turn."),
  once: f.optional(
    once,
    'true: skip the step once it has succeeded with this content. A key: once it has succeeded under that key.',
  ),
  timeout: f.optional(f.duration, 'How long the step may wait, such as 90s.'),
  continueOnError: f.optional(f.boolean, 'Run the later steps even if this one fails. The run still fails.'),
  allow: f.optional(f.list(f.oneOf(WAIVABLE), { mayBeEmpty: true }), 'Guards to waive for this step.'),
  kubeconfig: f.optional(f.text(), 'The path of a kubeconfig for a second API server.'),
};

/** What any step may have besides its action. */
export type StepFields = f.Infer<v.ObjectSchema<typeof stepFields, undefined>>;

export const stepSchema = f.object({ ...stepFields, ...actionFields });

/** `steps` is a parameter so that a mistake in one step does not hide those in another. */
export function planSchemaWith<Step>(step: f.Field<Step>) {
  return f.object(
    {
      apiVersion: f.optional(f.oneOf(['chartsweep/v1']), 'The version of the plan format.'),
      kind: f.optional(f.oneOf(['Plan']), 'Always Plan.'),
      name: f.optional(f.identifier, 'Whose stored state this is. The default is the release, or else "default".'),
      restoreOnFailure: f.optional(
        f.boolean,
        'Release the holds of a run that fails or is stopped. The default is true.',
      ),
      protectedNamespaces: f.optional(
        f.list(f.text(parseNamespacePattern, { pattern: NAMESPACE_PATTERN.source }), { mayBeEmpty: true }),
        'Namespaces to protect besides kube-*. A trailing * matches a prefix.',
      ),
      steps: f.required(f.list(step, { mayBeEmpty: true }), 'What to do, in order. Each step has exactly one action.'),
    },
    // A place for YAML anchors.
    /^x-/,
  );
}
