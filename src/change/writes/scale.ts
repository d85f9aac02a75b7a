import { findBuiltIn } from '../../kube/built-in.ts';
import type { KubeObject } from '../../kube/objects.ts';
import { withValue } from '../../util/paths.ts';
import { isSameObject, type WriteVerb } from './verb.ts';

export interface Scale {
  verb: 'scale';
  replicas: number;
}

const COUNT_OWNED = ['fieldsV1', 'f:spec', 'f:replicas'];

export const countOf = ({ spec }: KubeObject): number => (spec as { replicas?: number } | undefined)?.replicas ?? 0;

export const scaleVerb: WriteVerb<Scale> = {
  send: (client, address, object, { replicas }) =>
    client.patch(address, object.metadata, { spec: { replicas } }, { subresource: 'scale' }),
  // A custom resource may keep its count anywhere, so its scale subresource is asked.
  read: (client, address) => client.get(address, findBuiltIn(address.type.resource) ? {} : { subresource: 'scale' }),
  hasLanded: ({ replicas }, before, live) => isSameObject(before, live) && countOf(live) === replicas,
  unmet: ({ replicas }, _, answer) =>
    countOf(answer) === replicas ? undefined : `its count is ${countOf(answer)}, not ${replicas}`,
  // A write to `/scale` takes the count from its managers, and leaves them their other fields.
  assume(object, { replicas }) {
    const managedFields = object.metadata.managedFields?.map((it) => withValue(it, COUNT_OWNED, undefined));
    const metadata = { ...object.metadata, managedFields };
    return { ...object, metadata, spec: { ...(object.spec as object), replicas } };
  },
};
