// Before a real run's first write, the server judges the writes whose content comes from users' files.

import type { Change } from '../../change/change.ts';
import { verbOf } from '../../change/writes/index.ts';
import { DEFINITIONS_AT_ONCE } from '../../crds/definitions.ts';
import { addressOf, type Client } from '../../kube/client.ts';
import { concurrently } from '../../kube/concurrently.ts';

export async function tryOut(client: Client, changes: Change[]): Promise<void> {
  await concurrently(
    changes.filter(({ write }) => write && verbOf(write).trial),
    async ({ type, object, write }) => write && verbOf(write).trial?.(client, addressOf(type, object), object, write),
    DEFINITIONS_AT_ONCE,
  );
}
