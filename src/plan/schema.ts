// The one source of the plan's types, its validation, its JSON Schema and the chart's.
import * as v from 'valibot';
import type { Action } from '../actions/action.ts';
import { ACTIONS } from '../actions/index.ts';
import { WAIVABLE } from '../guards/guard.ts';
import { EVENTS } from '../util/events.ts';
import * as f from '../util/fields.ts';
import { whenSchema } from './when.ts';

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
