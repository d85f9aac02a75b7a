// Fetches the bodies of objects that are about to be deleted or redefined, and of no others.

import type { Change } from '../change/change.ts';
import { addressOf, type Reader, type WithText } from '../kube/client.ts';
import { concurrently, groupBy } from '../kube/concurrently.ts';
import type { ListOptions } from '../kube/listing.ts';
import { apiVersionOf } from '../kube/objects.ts';
import { inStorageVersion } from '../kube/versions.ts';
import { hasInexactNumber } from '../syntax/json.ts';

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
    if (!change || hasInexactNumber(item)) return undefined;
    left.delete(item.metadata.uid);
    const object = { apiVersion: apiVersionOf(type), kind: type.kind, ...item };
    take(change, { object, text: JSON.stringify(object) });
    return undefined;
  });
  return [...left.values()];
}

/** Hands each body to `take` as it arrives. An object that has gone or been replaced is left out: its deletion cannot land. */
export async function fetchBodies(reader: Reader, changes: Change[], take: Take): Promise<void> {
  for (const [listed, own] of groupBy(changes, ({ found }) => found?.listed)) {
    const isWholeList = listed && own.length === listed.count && own.length > FEW;
    const singles = isWholeList ? await takeFromList(reader, own, listed.options, take) : own;
    await concurrently(
      singles,
      async (change) => {
        const body = await reader.getWithText(addressOf(change.type, change.object));
        if (body?.object.metadata.uid === change.object.metadata.uid) take(change, body);
      },
      AT_ONCE,
    );
  }
}
