import type { Decision, Finding } from '../change/change.ts';
import { describe } from '../kube/objects.ts';
import { Refusal } from '../util/errors.ts';
import { listSome } from '../util/text.ts';

/** chartsweep's own objects write nothing, and what the release has yet to create is not running. */
const HARMLESS = ['hook', 'not-deployed'];

/** A migration relies on a strict step, so what would otherwise be a warning refuses it. */
export function refuseUnlessAllStop({ strict, findings = [] }: Decision, vetoed: Finding[]): Refusal | undefined {
  if (!strict) return undefined;
  const causes = [...vetoed, ...findings]
    .filter(({ outcome, reason }) => (outcome === 'kept' || outcome === 'absent') && !HARMLESS.includes(reason ?? ''))
    .map((it) => (it.name === '*' && it.reason === 'not-found' ? it.message : `${describe(it)}: ${it.message}`));
  if (causes.length === 0) return undefined;
  return new Refusal(
    'strict',
    `Not all that the step is for would stop: ${listSome(causes, 5, '; ')}. Correct the step, or give it "strict: false" to go on regardless.`,
  );
}
