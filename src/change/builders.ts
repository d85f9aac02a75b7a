// Builders for the changes and results that several actions make.

import { createHash } from 'node:crypto';
import { addressOf, type Cascade } from '../kube/client.ts';
import { idOf, type KubeObject, type Ref, refOf, type Strings } from '../kube/objects.ts';
import type { Address } from '../kube/paths.ts';
import { isMarkKey, isProtectingKey } from '../ownership/keep-marks.ts';
import { inProgress, lingering, type ResourceStatus } from '../resources/conditions.ts';
import { kindOf } from '../resources/index.ts';
import { volumeSpecOf } from '../resources/volumes.ts';
import type { Reason } from '../util/reasons.ts';
import type { Change, Deletion, PendingResource, Target } from './change.ts';
import type { ObjectResult, Outcome } from './report.ts';
import type { Write } from './writes/index.ts';

export const refOfTarget = ({ type, object }: Target): Ref => refOf(type, object);

export const idOfChange = (change: Change): string => idOf(refOfTarget(change));

export function resultOf({ type, object }: Target, outcome: Outcome, reason: Reason, message: string): ObjectResult {
  return { ...refOf(type, object), outcome, reason, message };
}

export function pendingOf({ type, object }: Target, reason: Reason, status: ResourceStatus): PendingResource {
  return { ...refOf(type, object), reason, ...status };
}

/** A change and the one that goes before it, in the order of their writes. */
export const inOrder = (change: Change): Change[] => (change.first ? [change.first, change] : [change]);

/** Besides keep marks, this many characters are kept of deployers' keys, and half as many of all others. */
const SPARE_CHARACTERS = 2000;

function fewOf(all: Strings | undefined): Strings | undefined {
  let characters = 0;
  for (const key in all) characters += key.length + (all[key]?.length ?? 0);
  if (characters <= SPARE_CHARACTERS / 2) return all;
  const room = { marks: SPARE_CHARACTERS, others: SPARE_CHARACTERS / 2 };
  const fits = ([key, value]: [string, string]): boolean => {
    if (isProtectingKey(key)) return true;
    const [share, size] = [isMarkKey(key) ? 'marks' : 'others', key.length + value.length] as const;
    if (size > room[share]) return false;
    room[share] -= size;
    return true;
  };
  return all && Object.fromEntries(Object.entries(all).filter(fits));
}

/** Only what the guards and the write need, so that thousands of changes fit in memory however large the objects are. */
export function slim(object: KubeObject, labels = fewOf(object.metadata.labels)): KubeObject {
  const { metadata } = object;
  return {
    metadata: {
      ...metadata,
      labels,
      annotations: fewOf(metadata.annotations),
      managedFields: undefined,
    },
    spec: volumeSpecOf(object),
  };
}

/** All of an object's metadata that a write to its status leaves as it is. */
function digestOf({ metadata: { resourceVersion: _, managedFields = [], ...rest } }: KubeObject): string {
  const writers = managedFields.filter(({ subresource }) => subresource !== 'status');
  return createHash('sha1')
    .update(JSON.stringify([rest, writers]))
    .digest('base64');
}

/** A `recheck` that lets the write be sent again if nothing but the object's status has changed. */
export function whileOnlyStatusMoves({ type, object }: Target): Write['recheck'] {
  // With no generation a change to the body cannot be seen, and for some types the status decides what is to be done.
  if (!object.metadata.generation || kindOf(type).spent) return undefined;
  return rechecking(addressOf(type, object), digestOf(object));
}

/** It is a function of its own so that it does not keep the object in memory. */
const rechecking =
  (address: Address, digest: string): Write['recheck'] =>
  async (reader) => {
    const live = await reader.get(address, { metadataOnly: true });
    return live && digestOf(live) === digest ? live : undefined;
  };

export const SECRET = "a Secret's data is never read or saved";

/** The engine fetches the object's body and saves it, so `target` needs to have no more than its metadata. */
export function deletion(target: Target, reason: Reason, message: string, cascade?: Cascade): Deletion {
  const { type, object } = target;
  const isTerminating = Boolean(object.metadata.deletionTimestamp);
  return {
    ...target,
    object: slim(object),
    op: 'delete',
    write: { verb: 'delete', cascade },
    outcome: 'deleted',
    reason,
    message,
    // A second deletion would replace the first one's cascade, and every retry's backup would push out an older one.
    ...(isTerminating && { blockedBy: { reason: 'still-present', ...inProgress(lingering(object)) } }),
    ...(kindOf(type).secret && { unsaveable: SECRET }),
  };
}
