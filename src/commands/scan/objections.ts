// Asks an action and the guards what a step would do, so that a scan proposes nothing that a run would refuse.

import type { Action } from '../../actions/action.ts';
import { prepareBackup } from '../../backup/saving.ts';
import { idOfChange } from '../../change/builders.ts';
import type { Change, Decision, Finding as Veto } from '../../change/change.ts';
import { judge } from '../../guards/index.ts';
import { withNeighbours } from '../../guards/neighbours/index.ts';
import { idOf } from '../../kube/objects.ts';
import { holdStoreReader } from '../../state/holds.ts';
import { Refusal } from '../../util/errors.ts';
import { sentence } from '../../util/text.ts';
import { attempt, type Fix, type Scan } from './check.ts';

const NO_WAIVERS = { allow: [], protectedNamespaces: [] };

export function decide<Spec>({ reader }: Scan, action: Action<Spec>, spec: Spec, run: Fix['run']): Promise<Decision> {
  const state = { run: 'scan', plan: 'scan', order: 0, takers: [], done: [], ending: false };
  const startedAt = new Date(reader.now()).toISOString();
  return action.decide(spec, { ...state, ...run, startedAt, reader, stores: holdStoreReader(reader) });
}

/** The guards spare more of what was found than of what a person has named: every keep mark counts, and every user. */
const asFound = (changes: Change[], acrossNamespaces = false): Change[] =>
  changes.map((it) => ({ ...it, found: { acrossNamespaces } }));

export function vetoesOf(changes: Change[], acrossNamespaces = false): Veto[] {
  return judge({ changes: asFound(changes, acrossNamespaces) }, NO_WAIVERS).vetoed;
}

/** The changes with their neighbours. Undefined, with a warning, if the account may not see those. */
export async function findNeighbours(
  { reader, calls, catalogOf, gaps }: Scan,
  changes: Change[],
): Promise<Change[] | undefined> {
  return withNeighbours(reader, asFound(changes), { policy: NO_WAIVERS, calls, catalogOf }).catch((error: unknown) => {
    if (!(error instanceof Refusal)) throw error;
    gaps.add(`Some orphans are left out of the plan. ${error.message}`);
    return undefined;
  });
}

export function explainVeto({ reason, message, namespace }: Veto): string {
  if (reason === 'protected-namespace')
    return `Namespace ${namespace} is protected, so a scan of all namespaces plans nothing in it.`;
  return sentence(`the guard "${reason}" stops it: ${message}`);
}

/** What speaks against each change, by its object's ID. As in a run, the guards judge metadata first, and then bodies. */
export async function objectionsTo({ reader, namespace }: Scan, changes: Change[]): Promise<Map<string, string>> {
  const objections = new Map<string, string>();
  const unopposed = (among: Change[]): Change[] => {
    for (const veto of vetoesOf(among, namespace === undefined)) objections.set(idOf(veto), explainVeto(veto));
    return among.filter((it) => !objections.has(idOfChange(it)));
  };
  for (const it of changes) if (it.blockedBy) objections.set(idOfChange(it), sentence(it.blockedBy.message));
  const due = unopposed(changes);
  if (due.length > 0) unopposed((await prepareBackup(reader, due, { order: 0 })).changes);
  return objections;
}

/** Why a step would not simply do its work. Undefined when it would. */
export async function objectionToStep<Spec>(
  scan: Scan,
  action: Action<Spec>,
  spec: Spec,
  run: Fix['run'],
): Promise<string | undefined> {
  const judged = decide(scan, action, spec, run).then(({ changes = [] }) => objectionsTo(scan, changes));
  const objections = await attempt(scan, 'A step was left out of the plan', judged);
  return objections ? [...objections.values()][0] : 'Its step could not be checked.';
}
