// One decision from what a step would hold of each kind.

import type { Context, Decision } from '../change/change.ts';
import { unmatched } from '../change/select.ts';
import { createNamesakes } from '../ownership/namesakes.ts';
import type { HoldSpec } from '../resources/scope.ts';
import { namespaceOf } from '../resources/selection.ts';
import type { Taking } from './claims.ts';
import { dropGone } from './release.ts';
import { strictnessOf } from './strictness.ts';

export async function decisionOf(
  takings: Taking[],
  spec: HoldSpec,
  context: Context,
): Promise<Required<Pick<Decision, 'changes' | 'findings' | 'warnings' | 'strict'>>> {
  const names = new Set(takings.flatMap(({ picked }) => picked.map(({ object }) => object.metadata.name)));
  // A name needs to exist in only one of the step's types.
  const absent = takings.flatMap(({ absent }) => absent).filter(({ name }) => !names.has(name));
  const changes = takings.flatMap((taking) => taking.changes);
  // A hold on a label may take an object out of the very selection that found it.
  const isFirstLook = context.done.length === 0;
  // Each kind was selected on its own, so two releases of one name may have had one each.
  if (spec.release && spec.release !== context.release && takings.every(({ picked }) => picked.length > 0)) {
    const namesakes = createNamesakes(spec.release, context, namespaceOf(spec, context));
    for (const target of takings.flatMap(({ picked }) => picked)) namesakes.see(target);
    namesakes.settle();
  }
  const { strict, findings } = isFirstLook
    ? await strictnessOf(takings, absent, spec, context)
    : { strict: false, findings: absent };
  return {
    changes: [...changes, ...(await dropGone(context.reader, changes))],
    findings,
    warnings: [
      ...(names.size === 0 && isFirstLook && !strict ? ['The selection matches nothing.'] : []),
      ...takings.flatMap(({ warnings }) => warnings),
      // A strict step is refused for these, which says more.
      ...(strict ? [] : unmatched(findings)),
    ],
    strict,
  };
}
