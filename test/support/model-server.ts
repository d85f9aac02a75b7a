// An API server in memory, with Kubernetes' rules for versions and preconditions. Property tests use it to go through
// thousands of states and orders; that the real server behaves so is shown by the cluster tests.
import pino from 'pino';
import { performRun } from '../../src/engine/run.ts';
import { type Invocation, runSpecOf } from '../../src/engine/task.ts';
import { createApi } from '../../src/kube/api.ts';
import { createServer } from '../../src/kube/client.ts';
import type { HttpRequest, HttpResponse, Transport } from '../../src/kube/http.ts';
import { parsePlan } from '../../src/plan/plan.ts';
import { labelMatcher } from '../../src/util/selector.ts';

export interface ModelObject {
  metadata: {
    name: string;
    namespace?: string;
    uid?: string;
    resourceVersion?: string;
    labels?: Record<string, string>;
    [field: string]: unknown;
  };
  spec?: { replicas?: number };
  data?: Record<string, string>;
}

const answer = (status: number, body: object = {}): HttpResponse => ({
  status,
  headers: {},
  body: JSON.stringify({ kind: status < 300 ? 'Object' : 'Status', ...body }),
});
const ANYTHING = { status: { allowed: true, resourceRules: [{ verbs: ['*'], apiGroups: ['*'], resources: ['*'] }] } };

export function modelServer() {
  const objects = new Map<string, ModelObject>();
  let version = 1;

  function put(plural: string, object: ModelObject): ModelObject {
    const stored = {
      ...object,
      metadata: { uid: `uid-${version}`, ...object.metadata, resourceVersion: `${++version}` },
    };
    objects.set(`${plural}/${object.metadata.name}`, stored);
    return stored;
  }

  function handle({ method, path, body, contentType }: HttpRequest): HttpResponse {
    const url = new URL(path, 'https://model');
    if (url.pathname.endsWith('reviews')) return answer(201, ANYTHING);
    const [, namespace, plural = '', name] = /\/namespaces\/([^/]+)\/([^/]+)(?:\/([^/]+))?/.exec(url.pathname) ?? [];
    if (!plural) return answer(404);
    if (!name) {
      const matches = labelMatcher(url.searchParams.get('labelSelector') ?? undefined);
      const items = [...objects].filter(([key, it]) => key.startsWith(`${plural}/`) && matches(it.metadata.labels));
      return answer(200, { metadata: {}, items: items.map(([, it]) => it) });
    }
    const live = objects.get(`${plural}/${name}`);
    const sent = JSON.parse(body ?? '{}');
    if (url.searchParams.has('dryRun')) return live && contentType?.includes('apply') ? answer(409) : answer(200, sent);
    if (contentType?.includes('apply')) {
      return live ? answer(409) : answer(201, put(plural, { ...sent, metadata: { ...sent.metadata, namespace } }));
    }
    if (!live) return answer(404);
    if (method === 'GET') return answer(200, live);
    const { uid, resourceVersion } = sent.preconditions ?? sent.metadata;
    if (uid !== live.metadata.uid || resourceVersion !== live.metadata.resourceVersion) return answer(409);
    if (method === 'DELETE') return answer(200, { deleted: objects.delete(`${plural}/${name}`) });
    const data = sent.data && Object.fromEntries(Object.entries<string>(sent.data).filter(([, it]) => it !== null));
    const patched = { ...live, spec: sent.spec ?? live.spec, data: data ?? live.data };
    // A write that changes nothing keeps its version.
    return answer(200, JSON.stringify(patched) === JSON.stringify(live) ? live : put(plural, patched));
  }

  return { objects, put, handle };
}

/** Runs a plan, through the whole program below its command line, over a transport. */
export function runOver(transport: Transport, plan: object, invocation: Invocation) {
  const log = pino({ level: 'silent' });
  const server = createServer(createApi(transport, log));
  const job = runSpecOf(parsePlan(Buffer.from(JSON.stringify(plan)), 'plan'), invocation);
  return performRun(job, {
    server: () => server,
    log,
    stop: new AbortController().signal,
    dryRun: false,
    inPod: false,
  });
}
