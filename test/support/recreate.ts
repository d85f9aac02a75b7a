// Workloads whose immutable fields change, and the ways to watch a release go through that.
import { setTimeout as delay } from 'node:timers/promises';
import { gunzipSync, gzipSync } from 'node:zlib';
import { dump } from 'js-yaml';
import { api } from './api.ts';
import { onCleanup, unique } from './cleanup.ts';
import { faultProxy } from './fault-proxy.ts';
import type { FaultHook } from './faults.ts';
import { serviceAccountKubeconfig } from './namespaces.ts';
import { hasCondition, type KubeObject, type Manifest } from './objects.ts';
import { chartsweep } from './program.ts';
import { recordRef } from './records.ts';
import { parseManifests } from './rendering.ts';
import { expectExit, runPlan } from './runs.ts';
import { podSpec, type WorkloadOptions } from './workloads.ts';

type Labels = Record<string, string>;

/** A workload that selects its pods by these labels. A DaemonSet surges, so that one node is enough to keep serving. */
export function selecting(
  kind: string,
  ns: string,
  name: string,
  labels: Labels,
  options: WorkloadOptions = {},
): Manifest {
  const { replicas = 1, spec, pod, container, ...metadata } = options;
  const ofKind = {
    Deployment: { replicas },
    StatefulSet: { replicas, serviceName: name },
    DaemonSet: { updateStrategy: { rollingUpdate: { maxSurge: 1, maxUnavailable: 0 } } },
  }[kind];
  const template = { metadata: { labels }, spec: podSpec({ pod, container }) };
  return {
    apiVersion: 'apps/v1',
    kind,
    metadata: { namespace: ns, name, ...metadata },
    spec: { ...ofKind, selector: { matchLabels: labels }, template, ...spec },
  };
}

export const service = (ns: string, name: string, selector: Labels, spec: object = {}): Manifest => ({
  apiVersion: 'v1',
  kind: 'Service',
  metadata: { namespace: ns, name },
  spec: { selector, ports: [{ port: 80 }], ...spec },
});

export const job = (ns: string, name: string, command: string[], options: WorkloadOptions = {}): Manifest => ({
  apiVersion: 'batch/v1',
  kind: 'Job',
  metadata: { namespace: ns, name },
  spec: {
    template: { spec: podSpec({ pod: { restartPolicy: 'Never', ...options.pod }, container: { command } }) },
    ...options.spec,
  },
});

export const claimTemplate = (name: string, storage: string, storageClassName = '') => ({
  metadata: { name },
  spec: { accessModes: ['ReadWriteOnce'], storageClassName, resources: { requests: { storage } } },
});

/** A storage class with this many volumes of 10Gi. A pod can start on one, and nothing is written to it. */
export async function storageClass(volumes: number, allowVolumeExpansion = true): Promise<string> {
  const name = unique('class');
  const provisioner = 'none.chartsweep.test';
  await api.create({
    apiVersion: 'storage.k8s.io/v1',
    kind: 'StorageClass',
    metadata: { name },
    provisioner,
    allowVolumeExpansion,
  });
  const spec = {
    storageClassName: name,
    accessModes: ['ReadWriteOnce'],
    capacity: { storage: '10Gi' },
    hostPath: { path: '/tmp' },
  };
  for (let index = 0; index < volumes; index++)
    await api.create({ apiVersion: 'v1', kind: 'PersistentVolume', metadata: { name: `${name}-${index}` }, spec });
  return name;
}

export const podsOf = async (namespace: string) =>
  api.list('v1', 'Pod', { namespace, labelSelector: 'app.kubernetes.io/name!=chartsweep' });

/** The pods, ReplicaSets and ControllerRevisions that no controller owns, apart from chartsweep's own. */
export async function ownerless(namespace: string): Promise<string[]> {
  const labelSelector = 'app.kubernetes.io/name!=chartsweep';
  const others = ['ReplicaSet', 'ControllerRevision'].map((kind) =>
    api.list('apps/v1', kind, { namespace, labelSelector }),
  );
  return (await Promise.all([podsOf(namespace), ...others]))
    .flat()
    .filter(({ metadata }) => !metadata.ownerReferences?.length && !metadata.deletionTimestamp)
    .map(({ kind, metadata }) => `${kind} ${metadata.name}`);
}

export const routesTo = ({ spec }: KubeObject, { metadata }: KubeObject) =>
  Object.entries(spec.selector).every(([key, value]) => metadata.labels?.[key] === value);

/**
 * Samples until the function that it gives is called. That gives the gaps: each time that one of `workloads` had no Ready
 * pod, or that a Service routed to none.
 */
export function sampleServing(namespace: string, workloads: string[]) {
  const gaps: string[] = [];
  let [samples, isOn] = [0, true];
  const services = () => api.list('v1', 'Service', { namespace });
  async function sample() {
    // Services and pods cannot be read at one moment, so a Service counts as it was on either side.
    const [before, all, after] = [await services(), await podsOf(namespace), await services()];
    const pods = all.filter((pod) => hasCondition(pod, 'Ready') && !pod.metadata.deletionTimestamp);
    for (const name of workloads)
      if (!pods.some(({ metadata }) => metadata.name.startsWith(`${name}-`)))
        gaps.push(`${samples}: no pod of ${name}`);
    for (const { metadata } of after) {
      const forms = [...before, ...after].filter((it) => it.metadata.name === metadata.name);
      if (!forms.some((it) => pods.some((pod) => routesTo(it, pod)))) gaps.push(`${samples}: Service ${metadata.name}`);
    }
    samples++;
  }
  const sampling = (async () => {
    while (isOn) await Promise.all([sample(), delay(150)]);
  })();
  async function stop() {
    isOn = false;
    await sampling;
    return { gaps, samples };
  }
  onCleanup(stop);
  return stop;
}

interface HookOptions {
  /** Sees each request of the run. */
  hook?: FaultHook;
  spec?: object;
  /** The step's other fields, such as `allow`. */
  step?: object;
  args?: string[];
  status?: string;
}

/**
 * Runs a `recreate` step as the pre-upgrade hook of a revision with these objects would, with no pod and with only the
 * derived permissions. The revision's record is there for as long as that takes.
 */
export async function preUpgrade(
  ns: string,
  objects: object[],
  { spec = {}, step, args = [], status = 'pending-upgrade', hook }: HookOptions = {},
) {
  const records = await api.list('v1', 'Secret', { namespace: ns, labelSelector: 'owner=helm,name=shop' });
  const version = Math.max(...records.map(({ metadata }) => Number(metadata.labels.version))) + 1;
  const { metadata, data, ...rest } = await api.get(recordRef(ns, version - 1));
  const content = JSON.parse(gunzipSync(Buffer.from(atob(data.release), 'base64')).toString());
  const manifest = objects.map((it) => `---\n${dump(JSON.parse(JSON.stringify(it)))}`).join('');
  const release = gzipSync(JSON.stringify({ ...content, version, manifest, info: { ...content.info, status } }));
  const labels = { ...metadata.labels, status, version: `${version}` };
  const record = await api.create({
    ...rest,
    metadata: { namespace: ns, name: recordRef(ns, version).name, labels },
    data: { release: btoa(release.toString('base64')) },
  });

  const plan = { steps: [{ recreate: spec, ...step }] };
  const flags = ['--event=pre-upgrade', '--release=shop', `--revision=${version}`];
  const account = unique('hook');
  const rbac = expectExit(await chartsweep(['rbac', '-n', ns, '--service-account', account, ...flags], { plan }), 0);
  for (const object of parseManifests(rbac.stdout)) await api.create(object);
  const direct = { kubeconfig: await serviceAccountKubeconfig(ns, account) };
  const { kubeconfig } = hook ? await faultProxy({ ...direct, hook }) : direct;
  const result = await runPlan(ns, plan, { args: [...flags, ...args], kubeconfig });
  await api.remove(record);
  return result;
}
