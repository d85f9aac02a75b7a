// The API server enforces quotas, limits and roles from copies of its own, which lag behind a write on a busy machine.

import { api } from './api.ts';
import { unique } from './cleanup.ts';
import { eventually, untilRejected } from './eventually.ts';

/** Creates a ResourceQuota, and waits until the API server enforces it. */
export async function enforceQuota(namespace: string, hard: object): Promise<void> {
  const spec = { hard: { ...hard, 'count/podtemplates': 0 } };
  const metadata = { namespace, name: 'limit' };
  const quota = await api.create({ apiVersion: 'v1', kind: 'ResourceQuota', metadata, spec });
  await eventually(async () => {
    const { used = {} } = (await api.get(quota)).status;
    return Object.keys(spec.hard).every((name) => name in used);
  });
  const template = { spec: { containers: [{ name: 'probe', image: 'probe' }] } };
  const probe = { apiVersion: 'v1', kind: 'PodTemplate', metadata, template };
  const path = `/api/v1/namespaces/${namespace}/podtemplates?dryRun=All`;
  await untilRejected(() => api.request('POST', path, probe), 'exceeded quota');
}

const RBAC = 'rbac.authorization.k8s.io';

/** Grants something to a new user, and waits until that counts. Each type's copy is updated in the order of its writes. */
async function probeGrant(kind: 'Role' | 'ClusterRole', namespace?: string): Promise<void> {
  const name = unique('probe');
  const head = { apiVersion: `${RBAC}/v1`, metadata: { namespace, name } };
  const role = { ...head, kind, rules: [{ apiGroups: [''], resources: ['probes'], verbs: ['get'] }] };
  const subjects = [{ apiGroup: RBAC, kind: 'User', name }];
  const binding = { ...head, kind: `${kind}Binding`, roleRef: { apiGroup: RBAC, kind, name }, subjects };
  await Promise.all([role, binding].map((it) => api.create(it, { keep: true })));
  const spec = { user: name, resourceAttributes: { namespace, resource: 'probes', verb: 'get' } };
  const review = { apiVersion: 'authorization.k8s.io/v1', kind: 'SubjectAccessReview', metadata: {}, spec };
  await eventually(async () => (await api.create(review, { keep: true })).status.allowed).finally(() =>
    Promise.all([role, binding].map((it) => api.remove(it))),
  );
}

/** Waits until the API server enforces every role and binding that has been written. */
export const rolesAreEnforced = () => Promise.all([probeGrant('Role', 'kube-public'), probeGrant('ClusterRole')]);
