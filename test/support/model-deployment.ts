// One Deployment in memory, with Kubernetes' rules for creation, `/scale` and who owns its count.
import type { HttpRequest, HttpResponse } from '../../src/kube/http.ts';

const answer = (status: number, body: object = { kind: 'Status' }): HttpResponse => ({
  status,
  headers: {},
  body: JSON.stringify(body),
});

const entryOf = (manager: string, operation: string, fields: string[], subresource?: string) => ({
  manager,
  operation,
  subresource,
  apiVersion: 'apps/v1',
  fieldsV1: { 'f:spec': Object.fromEntries(fields.map((field) => [`f:${field}`, {}])) },
});

/** It starts as Helm 4 has applied it. */
export function modelDeployment(namespace: string, name: string, replicas: number) {
  let [version, live] = [0, undefined];

  function store(object, metadata = {}) {
    live = { ...object, metadata: { ...object.metadata, ...metadata, resourceVersion: `${++version}` } };
    return live;
  }

  function create(object, manager: string, operation: string) {
    const managedFields = [entryOf(manager, operation, Object.keys(object.spec))];
    return store(object, { uid: `uid-${version}`, generation: 1, managedFields });
  }

  /** Scaling to 0 leaves the count with no owner, and scaling from there gives it none. */
  function scale(count: number) {
    if (count === live.spec.replicas) return;
    const { managedFields, generation } = live.metadata;
    const rest = managedFields.flatMap((entry) => {
      const { 'f:replicas': _, ...fields } = entry.fieldsV1['f:spec'];
      return Object.keys(fields).length > 0 ? { ...entry, fieldsV1: { 'f:spec': fields } } : [];
    });
    const isOwned = count > 0 && managedFields.some(({ fieldsV1 }) => fieldsV1['f:spec']['f:replicas']);
    store(
      { ...live, spec: { ...live.spec, replicas: count } },
      {
        generation: generation + 1,
        managedFields: isOwned ? [...rest, entryOf('chartsweep', 'Update', ['replicas'], 'scale')] : rest,
      },
    );
  }

  function handle({ method, path, body }: HttpRequest): HttpResponse {
    const { pathname, searchParams } = new URL(path, 'https://model');
    const sent = JSON.parse(body ?? '{}');
    if (method === 'POST')
      return live ? answer(409) : answer(201, create(sent, String(searchParams.get('fieldManager')), 'Update'));
    if (pathname.endsWith('/deployments'))
      return answer(200, { kind: 'List', metadata: {}, items: live ? [live] : [] });
    if (!live) return answer(404);
    if (method === 'GET') return answer(200, live);
    const { uid, resourceVersion, managedFields } = sent.preconditions ?? sent.metadata;
    if (uid !== live.metadata.uid || (resourceVersion && resourceVersion !== live.metadata.resourceVersion))
      return answer(409);
    if (method === 'DELETE') live = undefined;
    else if (pathname.endsWith('/scale')) scale(sent.spec.replicas);
    else store(live, { managedFields: managedFields.filter(({ manager }) => manager) });
    return answer(200, live);
  }

  const spec = { replicas, selector: { matchLabels: { name } } };
  create({ apiVersion: 'apps/v1', kind: 'Deployment', metadata: { namespace, name }, spec }, 'helm', 'Apply');
  return { handle, live: () => live };
}
