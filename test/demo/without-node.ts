// Stands in for a node where no pod can run. It runs chartsweep's own containers as local processes, each under its
// pod's ServiceAccount, and marks every other pod as ready.
import { setTimeout as sleep } from 'node:timers/promises';
import type { V1Pod } from '@kubernetes/client-node';
import { api } from '../support/api.ts';
import { onCleanup } from '../support/cleanup.ts';
import { serviceAccountKubeconfig } from '../support/namespaces.ts';
import { setReady } from '../support/paper-pods.ts';
import { startChartsweep } from '../support/program.ts';

const unlessGone = (error) => {
  if (error.status !== 404) throw error;
};

/** Gives the list to which each hook's report is added. */
export function standInForNode(namespaces: string[]): string[] {
  const reports: string[] = [];
  const started = new Map<string, (() => void) | undefined>();
  const errors: unknown[] = [];
  let open = true;

  async function run(pod: V1Pod): Promise<void> {
    const { namespace, uid } = pod.metadata;
    const { name, args, env = [] } = pod.spec.containers[0];
    await setReady(pod, true).catch(unlessGone);
    if (name !== 'chartsweep') return;
    const kubeconfig = await serviceAccountKubeconfig(namespace, pod.spec.serviceAccountName);
    const variables = Object.fromEntries(env.map((it) => [it.name, it.value.replaceAll('$$', '$')]));
    const { child, result } = startChartsweep(args, { kubeconfig, env: variables, plain: true });
    started.set(uid, () => child.kill('SIGTERM'));
    const { code, stdout } = await result;
    // The watcher ends by deleting its own pod.
    if (pod.spec.restartPolicy === 'Always') return;
    reports.push(stdout.trimEnd());
    const status = { phase: code === 0 ? 'Succeeded' : 'Failed' };
    await api.patch(pod, { status }, { subresource: 'status' }).catch(unlessGone);
  }

  async function serve(): Promise<void> {
    for (; open; await sleep(200)) {
      const pods = (
        await Promise.all(namespaces.map((namespace) => api.list<V1Pod>('v1', 'Pod', { namespace })))
      ).flat();
      const live = new Set(pods.map(({ metadata }) => metadata.uid));
      for (const [uid, stop] of started) if (!live.has(uid) && started.delete(uid)) stop?.();
      for (const pod of pods.filter(({ metadata }) => !started.has(metadata.uid))) {
        started.set(pod.metadata.uid, undefined);
        run(pod).catch((error) => errors.push(error));
      }
    }
  }

  const serving = serve().catch((error) => errors.push(error));
  onCleanup(async () => {
    open = false;
    await serving;
    if (errors.length > 0) throw errors[0];
  });
  return reports;
}
