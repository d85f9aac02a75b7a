// Removes the ControllerRevisions that a changed selector has left ownerless.
//
// A namespace's admin may neither change nor delete one, and so cannot let a hook do that. But a controller may. So an
// empty StatefulSet adopts them and, as it keeps no history, deletes them. One of them is its owner, so it goes too.

import type { Decision } from '../../change/change.ts';
import { builtIn, STATEFUL_SETS } from '../../kube/built-in.ts';
import type { Reader } from '../../kube/client.ts';
import { FIELD_MANAGER, type KubeObject } from '../../kube/objects.ts';
import { ApiError, hasStatus } from '../../kube/status.ts';
import { messageOf } from '../../util/errors.ts';
import { listSome } from '../../util/text.ts';

function collectorOf([{ metadata: owner }, ...others]: [KubeObject, ...KubeObject[]], hashLabel: string) {
  const hashes = [owner, ...others.map(({ metadata }) => metadata)].map(({ labels }) => labels?.[hashLabel]);
  const name = `chartsweep-${owner.uid.slice(0, 8)}`;
  return {
    apiVersion: 'apps/v1',
    kind: 'StatefulSet',
    metadata: {
      name,
      namespace: owner.namespace,
      labels: { 'app.kubernetes.io/managed-by': 'chartsweep' },
      ownerReferences: [{ apiVersion: 'apps/v1', kind: 'ControllerRevision', name: owner.name, uid: owner.uid }],
    },
    spec: {
      replicas: 0,
      revisionHistoryLimit: 0,
      serviceName: name,
      selector: { matchExpressions: [{ key: hashLabel, operator: 'In', values: hashes }] },
      template: {
        metadata: { labels: { [hashLabel]: hashes[0] } },
        spec: { containers: [{ name: 'none', image: 'none' }] },
      },
    },
  };
}

/** They only take up a little room, so no failure here fails the upgrade. */
export async function removeRevisions(
  reader: Reader,
  [first, ...others]: KubeObject[],
  hashLabel: string,
): Promise<Decision> {
  if (!first) return {};
  const body = collectorOf([first, ...others], hashLabel);
  const address = { type: builtIn(STATEFUL_SETS), namespace: first.metadata.namespace, name: body.metadata.name };
  try {
    await reader.dryRun(address, { verb: 'create', body, manager: FIELD_MANAGER });
  } catch (error) {
    if (!(error instanceof ApiError)) throw error;
    const names = listSome([first, ...others].map(({ metadata }) => metadata.name));
    return hasStatus(error, 409)
      ? {}
      : { warnings: [`The ControllerRevision ${names} is left with no owner. ${messageOf(error)}`] };
  }
  return {
    async conclude(client) {
      await client.create(address, JSON.stringify(body), FIELD_MANAGER).catch(() => {});
    },
  };
}
