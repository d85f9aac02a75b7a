// CronJobs and DaemonSets, and the hold store that their holds are in.
import { api } from './api.ts';
import type { Manifest } from './objects.ts';
import { podSpec } from './workloads.ts';

export const FIELD_STORE = 'chartsweep-field-holds';
export const PAUSABLE = ['cronjobs.batch', 'daemonsets.apps'];

export const fieldStore = (namespace: string) =>
  api.get({ apiVersion: 'v1', kind: 'Secret', namespace, name: FIELD_STORE });

/** It is due once in four years, and no scheduler takes its pods. */
export const cronJob = (namespace: string | undefined, name: string, spec: object = {}): Manifest => ({
  apiVersion: 'batch/v1',
  kind: 'CronJob',
  metadata: { namespace, name },
  spec: {
    schedule: '0 0 29 2 *',
    jobTemplate: {
      spec: { template: { spec: podSpec({ pod: { restartPolicy: 'Never', schedulerName: 'nobody' } }) } },
    },
    ...spec,
  },
});

/** By default it matches no node, and so has no pods. */
export const daemonSet = (
  namespace: string | undefined,
  name: string,
  pod: object = { nodeSelector: { pool: 'none' } },
): Manifest => ({
  apiVersion: 'apps/v1',
  kind: 'DaemonSet',
  metadata: { namespace, name },
  spec: {
    selector: { matchLabels: { workload: name } },
    template: { metadata: { labels: { workload: name } }, spec: podSpec({ pod }) },
  },
});

export const specOf = async (object: Manifest) => (await api.get(object))?.spec as Record<string, unknown>;
