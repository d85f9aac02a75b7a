// Fetches the bodies of objects that are about to be deleted or redefined, and of no others.

import type { Change } from '../change/change.ts';
import { addressOf, type Reader, type WithText } from '../kube/client.ts';
import { concurrently, groupBy } from '../kube/concurrently.ts';
import type { ListOptions } from '../kube/listing.ts';
import { apiVersionOf, type KubeObject } from '../kube/objects.ts';
import { inStorageVersion } from '../kube/versions.ts';
import { hasInexactNumber } from '../util/json.ts';

/** Up to this many objects, a request for each is as quick as a list. */
const FEW = 16;
/** Each body in flight may be megabytes, several times over. */
const AT_ONCE = 6;

type Take = (change: Change, body: WithText) => void;

/** Gives the changes that are left to be fetched one by one. */
async function takeFromList(
  reader: Reader,
  changes: [Change, ...Change[]],
  options: ListOptions,
  take: Take,
): Promise<Change[]> {
  const type = inStorageVersion(changes[0].type);
  const left = new Map(changes.map((change) => [change.object.metadata.uid, change]));
  await reader.list(type, { ...options, metadataOnly: false }, (item) => {
    const change = left.get(item.metadata.uid);
    if (!change || !isAsDecided(change, item) || hasInexactNumber(item)) return undefined;
    left.delete(item.metadata.uid);
    const object = { apiVersion: apiVersionOf(type), kind: type.kind, ...item };
    take(change, { object, text: JSON.stringify(object) });
    return undefined;
  });
  return [...left.values()];
}

/** A write may be sent again to an object whose status has moved, but to none that has changed otherwise. */
const isAsDecided = ({ object: { metadata } }: Change, { metadata: now }: KubeObject): boolean =>
  now.uid === metadata.uid &&
  (now.resourceVersion === metadata.resourceVersion ||
    (Boolean(now.generation) && now.generation === metadata.generation));

/**
 * Hands each body to `take` as it arrives. An object that has gone or changed is left out: its write cannot land, and a
 * run that is killed before it decides again would leave a copy that goes with no hold that it has read.
 */
export async function fetchBodies(reader: Reader, changes: Change[], take: Take): Promise<void> {
  for (const [listed, own] of groupBy(changes, ({ found }) => found?.listed)) {
    const isWholeList = listed && own.length === listed.count && own.length > FEW;
    const singles = isWholeList ? await takeFromList(reader, own, listed.options, take) : own;
    await concurrently(
      singles,
      async (change) => {
        const body = await reader.getWithText(addressOf(change.type, change.object));
        if (body && isAsDecided(change, body.object)) take(change, body);
      },
      AT_ONCE,
    );
  }
}
