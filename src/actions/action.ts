import { resultOf } from '../change/builders.ts';
import type { Context, Decision, Target } from '../change/change.ts';
import type { Conditions, Permission } from '../rbac/permissions.ts';
import type { Scope } from '../resources/scope.ts';
import type { HookEvent } from '../util/events.ts';
import type { Field, Problem } from '../util/fields.ts';
import type { Reason } from '../util/reasons.ts';

export interface Action<Spec> {
  description: string;
  schema: Field<Spec>;
  /** Mistakes that span fields. Paths start at the action's own map. */
  check?(spec: Spec): Problem[];
  /** Throws a UsageError when the run lacks something that the step needs. */
  checkRun?(spec: Spec, scope: Scope): void;
  decide(spec: Spec, context: Context): Promise<Decision>;
  /** What a `when` that cannot be decided does, where skipping is not the safe side. With `holds` it refuses. */
  whenUndecided?: 'refuse' | 'perform';
  /** Limits that the action's own fields set. */
  limits?(spec: Spec): { maxDeletes?: number; timeout?: string };

  // The rest is data, which "npm run generate" also writes into the chart's facts.

  permissions: Permission[];
  /** What `$resources` stands for in a step that has none. */
  resources?: string[];
  /** When it runs if the step does not say. */
  defaultEvents?: Conditions & { events: HookEvent[] };
  /** When it runs as well, whatever the step says. */
  extraEvents?: Conditions & { events: HookEvent[] };
  /**
   * On its extra events it finishes what it has begun, or takes that back. There it ignores the step's `when` and `once`,
   * and runs whatever else has failed.
   */
  followsUp?: boolean;
  /**
   * When it only clears leftovers away, so that one upgrade later is soon enough. The chart trusts an absence, which
   * an earlier hook may end, for no other step.
   */
  tidies?: Conditions;
  neverOn?: { events: HookEvent[]; why: string };
  /** When Argo CD does its work, and how. It is skipped there. */
  notUnderArgoCd?: Conditions & { why: string };
  /** Whether it saves backups, and whether it goes on when they cannot be stored. */
  backups?: 'required' | 'best-effort';
  /** One that releases holds runs whatever else has failed, and has its permissions wherever the plan takes them. */
  holds?: 'takes' | 'releases';
}

/** Joins several decisions, such as one for each object. */
export function combine(decisions: Decision[]) {
  const concluding = decisions.filter(({ conclude }) => conclude);
  const conclude: Decision['conclude'] = async (...given) => {
    for (const decision of concluding) await decision.conclude?.(...given);
  };
  return {
    changes: decisions.flatMap(({ changes = [] }) => changes),
    findings: decisions.flatMap(({ findings = [] }) => findings),
    pending: decisions.flatMap(({ pending = [] }) => pending),
    warnings: decisions.flatMap(({ warnings = [] }) => warnings),
    ...(concluding.length > 0 && { conclude }),
  };
}

/** The decision on an object that needs no write. */
export const unchanged = (target: Target, reason: Reason, message: string): Decision => ({
  findings: [resultOf(target, 'unchanged', reason, message)],
});

/** Whether a decision has anything left to write or to wait for. */
export const isOpen = ({ changes = [], pending = [] }: Decision): boolean => changes.length + pending.length > 0;
