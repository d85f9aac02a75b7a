// Asks an action and the guards what a step would do, so that a scan proposes nothing that a run would refuse.

import type { Action } from '../../actions/action.ts';
import { prepareBackup } from '../../backup/saving.ts';
import { refOfTarget } from '../../change/builders.ts';
import type { Change, Decision, Finding as Veto } from '../../change/change.ts';
import { judge } from '../../guards/index.ts';
import { withNeighbours } from '../../guards/neighbours/index.ts';
import type { Reader } from '../../kube/client.ts';
import { idOf } from '../../kube/objects.ts';
import { holdStoreReader } from '../../state/holds.ts';
import { Refusal } from '../../util/errors.ts';
import { type Mend, sentence } from './finding.ts';
import type { Look } from './look.ts';

const NO_WAIVERS = { allow: [], protectedNamespaces: [] };

export const idOfChange = (change: Change): string => idOf(refOfTarget(change));

export function decisionOf<Spec>(
  reader: Reader,
  action: Action<Spec>,
  spec: Spec,
  run: Mend['run'],
): Promise<Decision> {
  const state = { run: 'scan', plan: 'scan', order: 0, takers: [], done: [], ending: false };
  const startedAt = new Date(reader.now()).toISOString();
  return action.decide(spec, { ...state, ...run, startedAt, reader, stores: holdStoreReader(reader) });
}

/** A scan finds its objects, where a person names them. So every keep mark counts, and every user. */
const asFound = (changes: Change[], acrossNamespaces = false): Change[] =>
  changes.map((it) => ({ ...it, found: { acrossNamespaces } }));

export function vetoesOf(changes: Change[], acrossNamespaces = false): Veto[] {
  return judge({ changes: asFound(changes, acrossNamespaces) }, NO_WAIVERS).vetoed;
}

export const UNCHECKED = 'What depends on it could not be checked.';

/** The changes with their neighbours. Undefined, with a warning, if the account may not see those. */
export async function lookAround({ reader, calls, warn }: Look, changes: Change[]): Promise<Change[] | undefined> {
  try {
    return await withNeighbours(reader, asFound(changes), { policy: NO_WAIVERS, calls });
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    warn(`Some orphans are left out of the plan. ${error.message}`);
    return undefined;
  }
}

export function objectionIn({ reason, message, namespace }: Veto): string {
  if (reason === 'protected-namespace')
    return `Namespace ${namespace} is protected, so a scan of all namespaces plans nothing in it.`;
  return `The guard "${reason}" stops it: ${message}${message.endsWith('.') ? '' : '.'}`;
}

/** Why each change that cannot simply be made cannot, by its object. As in a run, the guards also see the bodies. */
export async function objectionsTo({ reader, namespace }: Look, changes: Change[]): Promise<Map<string, string>> {
  const objections = new Map<string, string>();
  const unopposed = (among: Change[]): Change[] => {
    for (const veto of vetoesOf(among, namespace === undefined)) objections.set(idOf(veto), objectionIn(veto));
    return among.filter((it) => !objections.has(idOfChange(it)));
  };
  for (const it of changes) if (it.blockedBy) objections.set(idOfChange(it), sentence(it.blockedBy.message));
  const due = unopposed(changes);
  if (due.length > 0) unopposed((await prepareBackup(reader, due, { order: 0 })).changes);
  return objections;
}

/** Why a step would not simply do its work. Undefined when it would. */
export async function objectionToStep<Spec>(
  look: Look,
  action: Action<Spec>,
  spec: Spec,
  run: Mend['run'],
): Promise<string | undefined> {
  const objections = await look.attempt('A step was left out of the plan', async () =>
    objectionsTo(look, (await decisionOf(look.reader, action, spec, run)).changes ?? []),
  );
  return objections ? [...objections.values()][0] : 'Its step could not be checked.';
}
