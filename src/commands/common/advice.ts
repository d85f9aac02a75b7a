// What to do after a step's trouble, where its own message does not say.

import { isTrouble, type ObjectResult, type Report, type StepReport } from '../../change/report.ts';
import type { Reason } from '../../util/reasons.ts';
import { shellLine } from '../../util/shell.ts';

const TRY_AGAIN = 'Fix that, and try again.';

const ADVICE: Partial<Record<Reason, string>> = {
  'not-ready': TRY_AGAIN,
  'not-completed': TRY_AGAIN,
  'not-served': 'Try again in a moment.',
  'no-field': 'Correct the pointer in the step\'s "set".',
  conflict: 'Stop whatever keeps writing to it, and try again.',
  'webhook-down': 'Bring that webhook back, or delete its configuration, and try again.',
  'lease-lost': 'Try again when that run has ended.',
  invalid: TRY_AGAIN,
  forbidden: 'Have that allowed, or take it out of the plan, and try again.',
  terminated: 'Run it again to finish.',
  error: TRY_AGAIN,
};

/** A message that has one of these names its own way out. */
const WAY_OUT = /"chartsweep rbac"|, run: |\btry again\b/i;

/** The server has found fault with the request itself, and no admission policy has. */
const REJECTED = /the API server answered (400|422)\.(?!.*\bdenied\b)/;

/** The command that tells more of the first object that failed, unless the message has looked already. */
function lookAt({ objects, message = '' }: StepReport): string {
  const object = objects.find(({ outcome }) => outcome === 'failed');
  if (!object || object.name === '*' || !/^\w+$/.test(object.kind) || / its pod |"kubectl /.test(message)) return '';
  const { group, kind, namespace, name, reason }: ObjectResult = object;
  if (reason === 'not-found' || reason === 'webhook-down') return '';
  const type = [kind.toLowerCase(), group].filter(Boolean).join('.');
  return ` "${shellLine(['kubectl', 'describe', type, name, ...(namespace ? ['-n', namespace] : [])])}" shows more.`;
}

function afterTimeout({ message = '' }: StepReport): string {
  if (message.startsWith('The check')) return 'Try again once it does.';
  const limit = message.startsWith("The run's")
    ? 'the run a longer --timeout (in a chart, the value "timeout")'
    : 'the step a longer "timeout"';
  return `Fix that and try again, or if it only needs time, give ${limit}.`;
}

export function adviceFor(step: StepReport): string {
  const { reason = 'error', message = '' } = step;
  if (WAY_OUT.test(message)) return '';
  if (reason === 'error' && REJECTED.test(message)) return 'Correct the step, and try again.';
  const advice = reason === 'timeout' ? afterTimeout(step) : ADVICE[reason];
  const isAboutState = reason === 'timeout' || reason === 'not-ready' || reason === 'not-completed';
  return advice ? advice + (isAboutState ? lookAt(step) : '') : '';
}

/** A restore waits for readiness only after its last write, so all is back then. */
function hasOnlyWaited({ objects }: StepReport): boolean {
  const bad = objects.filter(({ outcome }) => outcome === 'failed' || outcome === 'refused');
  return bad.length > 0 && bad.every(({ reason }) => reason === 'not-ready');
}

/** Whoever reads only a failed run's last line must still learn that something is down. */
export function leftStopped({ steps, namespace, restoreCommand }: Report, cause: StepReport): string {
  if (restoreCommand) return '';
  const isKept = steps.some(({ objects }) => objects.some(({ reason }) => reason === 'failed-migration'));
  if (isKept)
    return `Workloads stay stopped until the migration succeeds; "chartsweep holds -n ${namespace}" lists them.`;
  const hasFailed = steps.some((it) => it !== cause && it.action === 'restore' && isTrouble(it) && !hasOnlyWaited(it));
  return hasFailed ? `Workloads may still be stopped; "chartsweep holds -n ${namespace}" lists them.` : '';
}
