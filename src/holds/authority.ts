// Whoever has the edit role in a namespace can write its ledgers. So a plan does more on a ledger's word than that role
// could only for the types and fields that the plan itself names.

import type { HoldSpec, Scope, Target } from '../change/change.ts';
import { clearedBy } from '../change/cleared.ts';
import { editsFor, pointerOf } from '../change/field-edits.ts';
import { namespaceOf } from '../change/selection.ts';
import type { SetSpec } from '../change/set-field.ts';
import type { FieldEdit } from '../change/writes/set-fields.ts';
import { findBuiltIn } from '../kube/built-in.ts';
import type { Reader } from '../kube/client.ts';
import { beyondEditRole } from '../kube/edit-role.ts';
import { claimsOn, type FieldHold, isOnCount, NOBODY } from '../state/holds.ts';
import { listSome } from '../syntax/text.ts';
import { isMark, overlaps } from './field-marks.ts';
import { freedFields, isPlain, unheld, wayBack } from './held-fields.ts';
import { restoreCommand } from './holders.ts';
import type { Placed } from './observe.ts';

/** The steps that say what a plan holds: those that take holds, and a restore that names its `resources`. */
export type Authority = Pick<Scope, 'namespace' | 'takers' | 'restores'>;

function stepsFor(plan: Authority, { ledger, hold }: Placed, { type }: Target): HoldSpec[] {
  return plan.takers.filter(
    (step) =>
      step.resources?.includes(hold.resource) &&
      (step.names?.includes(hold.name) ?? true) &&
      ledger.namespace === (type.namespaced ? (namespaceOf(step, plan) ?? ledger.namespace) : plan.namespace),
  );
}

function pointersOf({ set, fields }: HoldSpec, target: Target): string[] {
  const own = (set ?? Object.fromEntries(Array.isArray(fields) ? fields.map((it) => [it, null]) : [])) as SetSpec;
  return Object.entries({ ...clearedBy(target, own), ...own }).flatMap(([pointer, value]) => {
    const edits = editsFor(target.object, { [pointer]: value });
    return 'nowhere' in edits ? [] : edits.map(pointerOf);
  });
}

function unnamedFields(steps: HoldSpec[], hold: FieldHold, live: Target): string[] {
  const earlier = { ...live, object: unheld(hold, live.object) };
  const named = steps.flatMap((step) => [...pointersOf(step, live), ...pointersOf(step, earlier)]);
  // An operator's resource is stopped by a switch or a count, so `fields: true` is enough for those.
  const allowsPlain = !findBuiltIn(hold.resource) && steps.some(({ set }) => !set);
  const isNamed = (edit: FieldEdit): boolean =>
    named.some((it) => `${pointerOf(edit)}/`.startsWith(`${it}/`)) ||
    (steps.length > 0 && isMark(edit)) ||
    (allowsPlain && isPlain(edit.before) && isPlain(edit.after));
  const written = wayBack(hold, live.object).edits.map(pointerOf);
  const isWritten = (edit: FieldEdit): boolean => written.some((it) => overlaps(it, pointerOf(edit)));
  return freedFields(hold).flatMap(({ edit }) => (isWritten(edit) && !isNamed(edit) ? pointerOf(edit) : []));
}

/** Why the plan may not bring back what none of the record's holders needs, and the way out. */
export async function objectionTo(
  reader: Reader,
  plan: Authority,
  placed: Placed,
  live: Target,
): Promise<string | undefined> {
  const { ledger, hold } = placed;
  const steps = stepsFor(plan, placed, live);
  const unnamed = isOnCount(hold) ? (steps.length ? [] : ['its count']) : unnamedFields(steps, hold, live);
  if (unnamed.length === 0) return undefined;
  const why = await beyondEditRole(reader, ledger.namespace, {
    type: live.type,
    namespace: live.object.metadata.namespace,
    subresource: isOnCount(hold) ? 'scale' : undefined,
  });
  const [claim = NOBODY] = claimsOn(hold);
  return (
    why &&
    `it stays held, since no step of this plan holds ${listSome(unnamed)}, and ${why}. Name it in the "resources"${isOnCount(hold) ? '' : ' and "fields"'} of a restore step, or review it with: ${restoreCommand(claim, ledger.namespace)}`
  );
}
