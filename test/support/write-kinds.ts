// Each kind of write that chartsweep makes, as the smallest plan that makes it. Every entry gets the kill sweeps.
import { api } from './api.ts';
import { idle } from './app.ts';
import { installKeda } from './crds.ts';
import { eventually } from './eventually.ts';
import type { ProxiedRequest } from './faults.ts';
import { hasCondition, type Manifest } from './objects.ts';
import { cronJob, daemonSet } from './pausable.ts';
import { configMap } from './state.ts';
import { webhookConfiguration } from './webhooks.ts';
import { statefulSet } from './workloads.ts';

/** What one command does to users' objects. `NS` stands for the test's namespace, where that is an object's name. */
export interface Effect {
  /** Its requests, in any order. */
  writes: string[];
  /** The outcome and name of each object in its report. */
  report: string[];
}

export interface WriteKind {
  objects(ns: string): Manifest[] | Promise<Manifest[]>;
  steps(ns: string): object[];
  /** What a finished run has changed, by object name, as merge patches. `null` is an object that is gone. */
  leaves: Record<string, object | null>;
  /** The counts that a finished run has on hold, by name. Give it, even empty, if the plan takes holds. */
  holds?: Record<string, number>;
  /** The objects whose fields it has on hold. */
  fieldHolds?: string[];
  run: Effect;
  undo: Effect;
  /** For what manifests cannot set up. It may give a check of a finished run. */
  prepare?(ns: string): Promise<(() => Promise<boolean>) | undefined>;
  /** Plays a controller that the test cluster lacks. It is called before each request. */
  control?(ns: string, request: ProxiedRequest): Promise<void>;
}

const PAUSED = 'autoscaling.keda.sh/paused-replicas';

let keda: ReturnType<typeof installKeda> | undefined;

async function scaledByKeda(ns: string, name: string, replicas: number): Promise<Manifest[]> {
  keda ??= installKeda();
  const { apiVersion, kind } = await keda;
  const metadata = { namespace: ns, name: `${name}-scaler`, annotations: { [PAUSED]: '2' } };
  return [idle(name, { ns, replicas }), { apiVersion, kind, metadata, spec: { scaleTargetRef: { name } } }];
}

const deployments = (name: string) => ({ resources: ['deployments.apps'], names: [name] });
const configMaps = (name: string) => ({ resources: ['configmaps'], names: [name] });

/** A patch, and then the removal of chartsweep's entry from `managedFields`. */
const edit = (object: string) => [`PATCH ${object}`, `PATCH ${object}`];

/** `undo` creates the object, and then gives it its earlier field managers back. */
const deletion = (resource: string, name: string) => ({
  leaves: { [name]: null },
  run: { writes: [`DELETE ${resource}/${name}`], report: [`deleted ${name}`] },
  undo: { writes: [`POST ${resource}`, `PATCH ${resource}/${name}`], report: [`restored ${name}`] },
});

const fieldHold = (resource: string, name: string, outcome: string) => ({
  holds: {},
  fieldHolds: [name],
  run: { writes: edit(`${resource}/${name}`), report: [`${outcome} ${name}`] },
  undo: { writes: edit(`${resource}/${name}`), report: [`restored ${name}`] },
});

const stuckPod = (namespace: string) => api.get({ apiVersion: 'v1', kind: 'Pod', namespace, name: 'db-0' });

export const WRITE_KINDS = {
  scaleDown: {
    objects: (ns) => [idle('held', { ns, replicas: 3 })],
    steps: () => [{ scaleDown: deployments('held') }],
    leaves: { held: { spec: { replicas: 0 } } },
    holds: { held: 3 },
    run: { writes: ['PATCH deployments/held/scale'], report: ['scaled held'] },
    undo: { writes: ['PATCH deployments/held/scale'], report: ['restored held'] },
  },

  "KEDA's pause": {
    objects: (ns) => scaledByKeda(ns, 'queue', 5),
    steps: () => [{ scaleDown: deployments('queue') }],
    leaves: { queue: { spec: { replicas: 0 } }, 'queue-scaler': { annotations: { [PAUSED]: '0' } } },
    holds: { queue: 5 },
    run: {
      writes: [...edit('scaledobjects/queue-scaler'), 'PATCH deployments/queue/scale'],
      report: ['patched queue-scaler', 'scaled queue'],
    },
    undo: {
      writes: ['PATCH deployments/queue/scale', ...edit('scaledobjects/queue-scaler')],
      report: ['patched queue-scaler', 'restored queue'],
    },
  },

  restore: {
    objects: (ns) => scaledByKeda(ns, 'web', 4),
    steps: () => [{ scaleDown: deployments('web') }, { restore: { ...deployments('web'), wait: false } }],
    leaves: {},
    holds: {},
    run: {
      writes: [
        ...edit('scaledobjects/web-scaler'),
        'PATCH deployments/web/scale',
        'PATCH deployments/web/scale',
        ...edit('scaledobjects/web-scaler'),
      ],
      report: ['patched web-scaler', 'scaled web', 'patched web-scaler', 'restored web'],
    },
    undo: { writes: [], report: [] },
  },

  'a suspended CronJob': {
    objects: (ns) => [cronJob(ns, 'nightly')],
    steps: () => [{ scaleDown: { resources: ['cronjobs.batch'], names: ['nightly'] } }],
    leaves: { nightly: { spec: { suspend: true } } },
    ...fieldHold('cronjobs', 'nightly', 'scaled'),
  },

  'a parked DaemonSet': {
    objects: (ns) => [daemonSet(ns, 'agent')],
    steps: () => [{ scaleDown: { resources: ['daemonsets.apps'], names: ['agent'] } }],
    leaves: { agent: { spec: { template: { spec: { nodeName: 'chartsweep-held' } } } } },
    ...fieldHold('daemonsets', 'agent', 'scaled'),
    // Removing a field makes nobody its manager, so there is nothing to hand back.
    undo: { writes: ['PATCH daemonsets/agent'], report: ['restored agent'] },
  },

  hold: {
    async objects(ns) {
      keda ??= installKeda();
      const { apiVersion, kind } = await keda;
      return [{ apiVersion, kind, metadata: { namespace: ns, name: 'custom' }, spec: { mode: 'on', backup: true } }];
    },
    steps() {
      const set = { '/spec/mode': 'off', '/spec/backup': null, '/spec/maintenance/stop': true };
      return [{ hold: { resources: ['scaledobjects.keda.sh'], names: ['custom'], set } }];
    },
    leaves: { custom: { spec: { mode: 'off', backup: null, maintenance: { stop: true } } } },
    ...fieldHold('scaledobjects', 'custom', 'patched'),
  },

  setMetadata: {
    objects: (ns) => [configMap(ns, 'edited', { labels: { tier: 'old', stale: 'yes' } })],
    steps: () => [{ setMetadata: { ...configMaps('edited'), labels: { tier: 'new', stale: null } } }],
    leaves: { edited: { labels: { tier: 'new', stale: null } } },
    run: { writes: edit('configmaps/edited'), report: ['patched edited'] },
    undo: { writes: edit('configmaps/edited'), report: ['patched edited'] },
  },

  patch: {
    objects: (ns) => [configMap(ns, 'patched', {}, { key: 'old', stale: 'yes' })],
    steps: () => [{ patch: { ...configMaps('patched'), set: { '/data/key': 'new', '/data/stale': null } } }],
    leaves: { patched: { data: { key: 'new', stale: null } } },
    run: { writes: edit('configmaps/patched'), report: ['patched patched'] },
    undo: { writes: edit('configmaps/patched'), report: ['patched patched'] },
  },

  delete: {
    objects: (ns) => [configMap(ns, 'old', { labels: { tier: 'old' } })],
    steps: () => [{ delete: configMaps('old') }],
    ...deletion('configmaps', 'old'),
  },

  once: {
    objects: (ns) => [configMap(ns, 'legacy')],
    steps: () => [{ name: 'legacy', once: true, delete: configMaps('legacy') }],
    ...deletion('configmaps', 'legacy'),
  },

  deleteWebhookConfigurations: {
    objects: (ns) => [webhookConfiguration('validating', ns, { service: { namespace: ns, name: 'gone' } })],
    steps: (ns) => [{ deleteWebhookConfigurations: { names: [ns], type: 'validating', settle: '0s' } }],
    ...deletion('validatingwebhookconfigurations', 'NS'),
  },

  prune: {
    objects: (ns) => ['orphan', 'wanted'].map((name) => idle(name, { ns, replicas: 2, labels: { app: 'shop' } })),
    steps: () => [{ prune: { selector: 'app=shop', wanted: ['wanted'] } }],
    ...deletion('deployments', 'orphan'),
  },

  unstick: {
    // No scheduler takes its pods, so they cost nothing and are Ready only when `control` says so.
    objects: (ns) => [statefulSet(ns, 'db', { pod: { schedulerName: 'nobody' } })],
    steps: () => [{ unstick: { names: ['db'], unreadyFor: '0s' } }],
    leaves: {},
    run: { writes: ['DELETE pods/db-0'], report: ['deleted db-0'] },
    undo: { writes: [], report: ['unchanged db-0'] },
    async prepare(ns) {
      const set = { apiVersion: 'apps/v1', kind: 'StatefulSet', namespace: ns, name: 'db' };
      const owner = (await api.get(set))?.metadata.uid;
      const { metadata } = await eventually(async () => {
        const pod = await stuckPod(ns);
        return pod && pod.metadata.ownerReferences?.[0]?.uid === owner ? pod : false;
      });
      await api.patch(set, { spec: { template: { metadata: { labels: { corrected: 'yes' } } } } });
      return async () => (await stuckPod(ns))?.metadata.uid !== metadata.uid;
    },
    async control(ns, { path }) {
      const pod = path.endsWith('/pods') ? await stuckPod(ns) : undefined;
      if (!pod?.metadata.labels?.corrected || hasCondition(pod, 'Ready')) return;
      const status = { phase: 'Running', conditions: [{ type: 'Ready', status: 'True' }] };
      await api.patch(pod, { status }, { subresource: 'status' });
    },
  },
} satisfies Record<string, WriteKind>;

const HANDOVER = [
  'DELETE deployments/web',
  'DELETE statefulsets/db',
  'DELETE replicasets/web-*',
  'PATCH pods/web-*',
  'PATCH services/web',
];

/** The distinct writes of `recreate` in `recreationScene`. It needs Helm's records, so it has sweeps of its own. */
export const RECREATION_WRITES = {
  run: new Set([...HANDOVER, 'PATCH pods/db-*']),
  undo: new Set([
    ...HANDOVER,
    'POST deployments',
    'POST statefulsets',
    'PATCH deployments/web',
    'PATCH statefulsets/db',
    'PATCH services/db',
    'DELETE pods/db-*',
    'DELETE pods/web-*',
  ]),
};
