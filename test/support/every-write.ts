// One plan that uses every writing action, the objects that it works on, and a way to strike at its nth write.
import { expect } from 'vitest';
import { api } from './api.ts';
import { holdsRecord } from './app.ts';
import { installKeda } from './crds.ts';
import { eventually } from './eventually.ts';
import { faultProxy } from './fault-proxy.ts';
import type { Answer, ProxiedRequest } from './faults.ts';
import { hasCondition, type KubeObject, type Manifest } from './objects.ts';
import { chartsweep, type ProgramResult, startChartsweep } from './program.ts';
import { expectExit } from './runs.ts';
import { webhookConfiguration } from './webhooks.ts';
import { deployment, statefulSet } from './workloads.ts';

/** How many writes the plan and its undo make. docs/guarantees.md states both. */
export const WRITES = { run: 27, undo: 13 };

export const points = (count: number) => Array.from({ length: count }, (_, index) => index + 1);

export type Strike = { at: number; by: 'SIGKILL' | 'losing the answer' };

const PAUSED = 'autoscaling.keda.sh/paused-replicas';

const planFor = (ns: string) => [
  { scaleDown: { names: ['held'], resources: ['deployments.apps'] } },
  { scaleDown: { names: ['scaled'], resources: ['deployments.apps'] } },
  { setMetadata: { resources: ['configmaps'], names: ['edited'], labels: { tier: 'new', stale: null } } },
  { name: 'legacy', once: true, delete: { resources: ['configmaps'], names: ['legacy'] } },
  { deleteWebhookConfigurations: { names: [ns], type: 'validating', settle: '0s' } },
  { prune: { selector: 'app=shop', wanted: ['held', 'scaled', 'bystander'] } },
  { unstick: { names: ['db'], unreadyFor: '0s' } },
  { restore: { names: ['scaled'], resources: ['deployments.apps'], wait: false } },
];

async function manifestsFor(namespace: string): Promise<Record<string, Manifest>> {
  const workload = (name: string, replicas: number) =>
    deployment(namespace, name, { paused: true, replicas, labels: { app: 'shop' } });
  const configMap = (name: string) => ({
    apiVersion: 'v1',
    kind: 'ConfigMap',
    metadata: { namespace, name, labels: { tier: 'old', stale: 'yes' } },
    data: { name },
  });
  keda ??= installKeda();
  const { apiVersion, kind } = await keda;
  return {
    held: workload('held', 3),
    scaled: workload('scaled', 4),
    orphan: workload('orphan', 2),
    bystander: workload('bystander', 5),
    scaler: {
      apiVersion,
      kind,
      metadata: { namespace, name: 'scaler', annotations: { [PAUSED]: '2' } },
      spec: { scaleTargetRef: { name: 'scaled' } },
    },
    edited: configMap('edited'),
    legacy: configMap('legacy'),
    webhook: webhookConfiguration('validating', namespace, { service: { namespace, name: 'gone' } }),
  };
}

let keda: ReturnType<typeof installKeda> | undefined;

const observed = (object: KubeObject) =>
  eventually(async () => (await api.get(object))?.status?.observedGeneration === object.metadata.generation);

/** No scheduler takes its pods, so they cost nothing and are Ready only when the test says so. */
async function stuckPod(namespace: string): Promise<KubeObject> {
  const set = await api.create(statefulSet(namespace, 'db', { pod: { schedulerName: 'nobody' } }));
  const ref = { apiVersion: 'v1', kind: 'Pod', namespace, name: 'db-0' };
  const pod = await eventually(async () => (await api.get(ref)) ?? false);
  await observed(await api.patch(set, { spec: { template: { metadata: { labels: { corrected: 'yes' } } } } }));
  return pod;
}

function essenceOf(object: KubeObject | undefined) {
  if (!object) return undefined;
  const { metadata, spec, data, webhooks } = object;
  const managers = (metadata.managedFields ?? []).filter(({ subresource }) => subresource !== 'status');
  const { labels, annotations } = metadata;
  return { labels, annotations, spec, data, webhooks, managers: managers.map(({ manager }) => manager) };
}

/** Says whether a write changed anything. Conflicts, repeats and a lease's heartbeats come and go with the load. */
function changeDetector() {
  const versions = new Set<string>();
  return ({ method, body }: ProxiedRequest, answer: Answer): boolean => {
    if (answer.status >= 300 || /beat\\":[1-9]/.test(body)) return false;
    if (method === 'DELETE') return true;
    const { uid, resourceVersion } = JSON.parse(answer.body.toString()).metadata;
    return versions.size < versions.add(`${uid}/${resourceVersion}`).size;
  };
}

export async function everyWrite(ns: string) {
  const manifests = Object.entries(await manifestsFor(ns));
  const [pod, ...created] = await Promise.all([stuckPod(ns), ...manifests.map(([, it]) => api.create(it))]);
  await Promise.all(created.filter(({ kind }) => kind === 'Deployment').map(observed));

  const state = async () =>
    Object.fromEntries(
      await Promise.all(manifests.map(async ([key, it]) => [key, essenceOf(await api.get(it))] as const)),
    );
  const before = await state();

  async function readyReplacement(): Promise<void> {
    const live = await api.get(pod);
    if (!live || live.metadata.uid === pod.metadata.uid || hasCondition(live, 'Ready')) return;
    const status = { phase: 'Running', conditions: [{ type: 'Ready', status: 'True' }] };
    await api.patch(live, { status }, { subresource: 'status' });
  }

  /** A kill comes when the server has made the write, and before the program hears of it. */
  async function command(args: string[], strike?: Strike) {
    const changed = changeDetector();
    const writes: string[] = [];
    const proxy = await faultProxy({
      async hook(request, forward) {
        if (request.path.endsWith('/pods')) await readyReplacement();
        if (!request.isWrite || !changed(request, await forward())) return 'pass';
        if (writes.push(`${request.method} ${request.path}`) !== strike?.at) return 'pass';
        if (strike.by === 'SIGKILL') program.child.kill('SIGKILL');
        return 'lose';
      },
    });
    const options = { plan: planFor(ns), kubeconfig: proxy.kubeconfig };
    const program = startChartsweep([...args, '-n', ns, '-o', 'json'], options);
    const result = await program.result;
    if (strike?.by === 'SIGKILL') expect(result.signal, result.stdout).toBe('SIGKILL');
    else expectExit(result, 0);
    expect(writes.length).toBeGreaterThanOrEqual(strike?.at ?? 0);
    return Object.assign(result, { writes });
  }

  return {
    run: (strike?: Strike) => command(['run'], strike),
    undo: ({ logs }: ProgramResult, strike?: Strike) => command(['undo', String(logs[0]?.run), '--no-wait'], strike),

    async expectDone(): Promise<void> {
      expect(await state()).toEqual({
        ...before,
        held: { ...before.held, spec: { ...before.held?.spec, replicas: 0 } },
        edited: { ...before.edited, labels: { tier: 'new' } },
        legacy: undefined,
        webhook: undefined,
        orphan: undefined,
      });
      expect((await api.get(pod))?.metadata.uid).not.toBe(pod.metadata.uid);
      const { holds } = JSON.parse((await holdsRecord(ns))?.data?.['state.json'] ?? '{}');
      expect(holds).toMatchObject([{ name: 'held', replicas: 3, holders: [{ holder: `${ns}/default` }] }]);
    },

    async restoreAndExpectCounts(): Promise<void> {
      expectExit(await chartsweep(['restore', '--all', '--no-wait', '-n', ns]), 0);
      const { held, scaled, scaler } = await state();
      expect([held, scaled, scaler]).toEqual([before.held, before.scaled, before.scaler]);
    },

    async expectAsBefore(): Promise<void> {
      expect(await state()).toEqual(before);
      expect(await holdsRecord(ns)).toBeUndefined();
    },
  };
}
