// What the log says of a webhook configuration whose backup cannot be stored. Helm prints the log, so it is not private.

import type { V1ValidatingWebhook } from '@kubernetes/client-node';
import type { Deleted } from '../state/backups.ts';

/** A path may hold a token, an expression any value, and a bundle a key that was pasted with its certificate. */
function publicPart({ clientConfig: { url, service }, matchConditions, ...rest }: V1ValidatingWebhook): object {
  return {
    ...rest,
    clientConfig: {
      url: url && URL.canParse(url) ? new URL(url).origin : undefined,
      service: service && { namespace: service.namespace, name: service.name, port: service.port },
    },
    matchConditions: matchConditions?.map(({ name }) => ({ name })),
  };
}

/** It has no annotations, since tools keep copies of the whole object there. */
export function forTheLog({ resource, deleted }: Deleted): object {
  const { apiVersion, kind, metadata, webhooks } = deleted as Deleted['deleted'] & { webhooks?: V1ValidatingWebhook[] };
  const { name, labels } = metadata;
  return { resource, deleted: { apiVersion, kind, metadata: { name, labels }, webhooks: webhooks?.map(publicPart) } };
}
