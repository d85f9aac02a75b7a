// A real `helm upgrade` with no hook, with chartsweep's hooks, and with kubectl hooks that do the same work.
import assert from 'node:assert/strict';
import { realpathSync } from 'node:fs';
import { join } from 'node:path';
import { api } from '../support/api.ts';
import { app, counts, idle } from '../support/app.ts';
import { parentChart } from '../support/charts.ts';
import { cluster } from '../support/cluster/facts.ts';
import { namespace } from '../support/namespaces.ts';
import { watchersGone } from '../support/watcher.ts';
import { podSpec } from '../support/workloads.ts';
import { type Figure, median } from './measure.ts';

const ROUNDS = 4;
const LOADER = process.arch === 'arm64' ? '/lib/ld-linux-aarch64.so.1' : '/lib64/ld-linux-x86-64.so.2';
const RBAC = 'rbac.authorization.k8s.io';

const WATCHED = [{ scaleDown: { names: ['shared'] } }, { restore: { wait: false } }, { prune: {} }];
/** With its own events a restore has no watcher, and so does no more than the kubectl hooks. */
const STEPS = WATCHED.map((step) => (step.restore ? { ...step, events: ['post-upgrade', 'post-rollback'] } : step));
/** A chore of an earlier upgrade, which has nothing left to do. */
const DONE = [{ deleteWebhookConfigurations: { names: ['chartsweep-bench-legacy'] }, events: ['pre-upgrade'] }];
const SCRIPTS = {
  'pre-upgrade': 'kubectl scale deployment shared --replicas=0',
  'post-upgrade': 'kubectl scale deployment shared --replicas=2 && kubectl delete deployment orphan --ignore-not-found',
};

/** The usual shell hook. The node's kubectl is mounted, which is as quick as an image that is already pulled. */
function kubectlHook(event: string, script: string): object[] {
  const name = `kubectl-${event}`;
  const metadata = (weight: number) => ({
    name,
    annotations: {
      'helm.sh/hook': event,
      'helm.sh/hook-output-log-policy': 'hook-succeeded,hook-failed',
      'helm.sh/hook-weight': `${weight}`,
      'helm.sh/hook-delete-policy': 'before-hook-creation,hook-succeeded',
    },
  });
  // conda-forge's kubectl needs no library, but does name the system's loader.
  const mounts = Object.entries({ '/usr/bin/kubectl': join(cluster.bin, 'kubectl'), [LOADER]: LOADER });
  const spec = podSpec({
    pod: {
      restartPolicy: 'Never',
      serviceAccountName: name,
      automountServiceAccountToken: true,
      volumes: mounts.map(([, path], index) => ({ name: `host-${index}`, hostPath: { path: realpathSync(path) } })),
    },
    container: {
      command: ['sh', '-c', script],
      volumeMounts: mounts.map(([mountPath], index) => ({ name: `host-${index}`, mountPath, readOnly: true })),
    },
  });
  const rules = [
    {
      apiGroups: ['apps'],
      resources: ['deployments', 'deployments/scale'],
      verbs: ['get', 'list', 'watch', 'patch', 'delete'],
    },
  ];
  return [
    { apiVersion: 'v1', kind: 'ServiceAccount', metadata: metadata(-1) },
    { apiVersion: `${RBAC}/v1`, kind: 'Role', metadata: metadata(-1), rules },
    {
      apiVersion: `${RBAC}/v1`,
      kind: 'RoleBinding',
      metadata: metadata(-1),
      roleRef: { apiGroup: RBAC, kind: 'Role', name },
      subjects: [{ kind: 'ServiceAccount', name }],
    },
    { apiVersion: 'batch/v1', kind: 'Job', metadata: metadata(0), spec: { backoffLimit: 0, template: { spec } } },
  ];
}

export async function hookShare(major: 3 | 4): Promise<Figure[]> {
  const ns = await namespace();
  const shop = app(major, ns);
  const templates = [idle('api')];
  const hooks = Object.entries(SCRIPTS).flatMap(([event, script]) => kubectlHook(event, script));
  const charts = {
    chartsweep: parentChart({ templates, values: { chartsweep: { steps: STEPS } } }),
    'chartsweep with a watcher': parentChart({ templates, values: { chartsweep: { steps: WATCHED } } }),
    'kubectl hooks': parentChart({ templates: [...templates, ...hooks], dependency: false }),
    'chartsweep, chores done': parentChart({ templates, values: { chartsweep: { steps: DONE } } }),
    'no hook': parentChart({ templates, dependency: false }),
  };
  await shop.deploy(templates);
  await api.create(idle('shared', { ns, replicas: 2 }));
  const annotations = { 'meta.helm.sh/release-name': 'shop', 'meta.helm.sh/release-namespace': ns };

  const times = new Map(Object.keys(charts).map((name) => [name, [] as number[]]));
  for (let round = 0; round < ROUNDS; round++) {
    for (const [name, chart] of Object.entries(charts)) {
      await api.apply(idle('orphan', { ns, annotations }), { fieldManager: 'helm' });
      const started = performance.now();
      await shop.run(['upgrade', 'shop', chart]);
      times.get(name)?.push(performance.now() - started);
      assert.deepEqual(await counts(ns), { api: 1, shared: 2, ...(/^no hook|done$/.test(name) && { orphan: 1 }) });
      // Its removal must not slow the next upgrade.
      await watchersGone(ns);
    }
  }
  return [...times].map(([name, values]) => ({ name, ms: median(values), runs: ROUNDS }));
}
