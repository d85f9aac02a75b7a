// Whether one object is left over. These are pure; the guards then have the last word.

import { deletion } from '../../change/builders.ts';
import type { Change, Deletion, Target } from '../../change/change.ts';
import { type Claimant, ownershipOf } from '../../ownership/index.ts';
import { ours, unproven } from '../../ownership/verdict.ts';

export function orphan(target: Target, message: string, claimant: Claimant): Deletion {
  return { ...deletion(target, 'orphaned', message), inferred: {}, ownership: ownershipOf(target, claimant) };
}

export interface Owner {
  kind: string;
  name: string;
  uid: string;
}

/** `selected` says that the step's filters chose the object, so that leaving it is worth a word. */
export function orphanOfOwner(target: Target, owner: Owner, selected: boolean, claimant: Claimant): Change | undefined {
  const { ownerReferences = [] } = target.object.metadata;
  const owned = ownerReferences.some(({ uid }) => uid === owner.uid);
  const namesake = ownerReferences.find((it) => it.kind === owner.kind && it.name === owner.name);
  if (!(owned || namesake || selected)) return undefined;
  const reference = `ownerReference to the UID of ${owner.kind} ${owner.name}`;
  const proof = owned ? ours(`it has an ${reference}`) : unproven(`it has no ${reference}`);
  const change = orphan(target, `no longer wanted by ${owner.kind} ${owner.name}`, { ...claimant, proof });
  // An earlier owner of the same name is no rival controller; it only fails to be proof.
  const ownerUid = owned ? owner.uid : namesake?.uid;
  return { ...change, inferred: { ownerUid } };
}
