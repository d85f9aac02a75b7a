// What stands between a saved object of some type and its return.

import type { V1JobSpec, V1PersistentVolumeSpec, V1PodSpec, V1ServiceSpec } from '@kubernetes/client-node';
import { type KubeObject, ownersOfField } from '../kube/objects.ts';
import { causesOf, isHealthPortTaken } from '../kube/status.ts';
import { valueAt, withValue } from '../util/paths.ts';
import { plural } from '../util/text.ts';
import { conditionOf, type Observed } from './conditions.ts';
import type { Allocation, Kind } from './kind.ts';

const isServers = (saved: KubeObject, field: string): boolean => ownersOfField(saved, 'spec', field).length === 0;

/** A Job's generated selector holds its old UID, and the server accepts only one that it generates itself. */
function withoutGeneratedSelector(job: KubeObject<V1JobSpec>): KubeObject {
  if (!job.spec || job.spec.manualSelector) return job;
  const strip = (labels = {}) =>
    Object.fromEntries(
      Object.entries<string>(labels).filter(([key]) => !/^(batch\.kubernetes\.io\/)?controller-uid$/.test(key)),
    );
  const { template } = job.spec;
  return {
    ...job,
    metadata: { ...job.metadata, labels: strip(job.metadata.labels) },
    spec: {
      ...job.spec,
      selector: undefined,
      template: { ...template, metadata: { ...template.metadata, labels: strip(template.metadata?.labels) } },
    },
  };
}

export const jobReturn: Kind = {
  creatable: (saved) => ({ object: withoutGeneratedSelector(saved as KubeObject<V1JobSpec>) }),
  spent(saved) {
    const ended = ['Complete', 'Failed'].some((type) => conditionOf(saved as Observed, type)?.status === 'True');
    // A backup with no status still shows which of its fields had been written.
    const completed = !saved.status && ownersOfField(saved, 'status', 'completionTime').length > 0;
    return ended || completed ? 'it had finished, and would run again if it were re-created' : undefined;
  },
};

/** What admission takes from a pod's classes. It refuses a pod that brings other values than they have now. */
function admittedFields(pod: KubeObject): string[] {
  const spec = pod.spec as V1PodSpec;
  const unlessChosen = ['priorityClassName', ...(spec.runtimeClassName ? ['nodeSelector'] : [])];
  const unchosen = pod.metadata.managedFields?.length ? unlessChosen.filter((field) => isServers(pod, field)) : [];
  return ['priority', 'preemptionPolicy', 'overhead', ...unchosen].filter((field) => field in spec);
}

export const podReturn: Kind = {
  creatable(saved) {
    const { ephemeralContainers, nodeName, ...spec } = saved.spec as V1PodSpec;
    // The scheduler's choice of node may no longer be a good one, or a node at all.
    const placed = { ...saved, spec: { ...spec, nodeName: isServers(saved, 'nodeName') ? undefined : nodeName } };
    const generated = admittedFields(saved).map((field) => ['spec', field]);
    const object = generated.reduce((rest, path) => withValue(rest, path, undefined), placed);
    return { object, generated, without: ephemeralContainers?.length ? 'its ephemeral containers' : undefined };
  },
  spent: (saved) =>
    ['Succeeded', 'Failed'].includes((saved as Observed).status?.phase ?? '')
      ? 'it had finished, and would run again if it were re-created'
      : undefined,
};

const isNamed =
  (field: string) =>
  (error: unknown): boolean =>
    causesOf(error).some((cause) => cause.field?.startsWith(field));

export const service: Kind = {
  allocated(saved) {
    const { ports = [], clusterIP, healthCheckNodePort } = saved.spec as V1ServiceSpec;
    const chosen = ({ port, protocol }: (typeof ports)[number]): boolean =>
      ownersOfField(saved, 'spec', 'ports').some(({ fieldsV1 }) =>
        valueAt(fieldsV1, ['f:spec', 'f:ports', `k:${JSON.stringify({ port, protocol })}`, 'f:nodePort']),
      );
    const nodePorts = ports.flatMap((port, index): Allocation[] =>
      port.nodePort && !chosen(port)
        ? [
            {
              name: `node port for ${port.port}`,
              paths: [['spec', 'ports', `${index}`, 'nodePort']],
              isTaken: isNamed(`spec.ports[${index}].nodePort`),
            },
          ]
        : [],
    );
    const address: Allocation = {
      name: 'cluster IP',
      paths: [
        ['spec', 'clusterIP'],
        ['spec', 'clusterIPs'],
      ],
      isTaken: isNamed('spec.clusterIP'),
    };
    const healthCheck: Allocation = {
      name: 'health check node port',
      paths: [['spec', 'healthCheckNodePort']],
      isTaken: (error) => isHealthPortTaken(error) || isNamed('spec.healthCheckNodePort')(error),
    };
    return [
      ...(clusterIP && clusterIP !== 'None' && isServers(saved, 'clusterIP') && isServers(saved, 'clusterIPs')
        ? [address]
        : []),
      ...nodePorts,
      ...(healthCheckNodePort && isServers(saved, 'healthCheckNodePort') ? [healthCheck] : []),
    ];
  },
};

export const claimReturn: Kind = {
  // These say that it is bound already. With them, a claim that its volume does not point to yet is Lost for good.
  creatable: (saved) => ({
    object: ['bind-completed', 'bound-by-controller'].reduce(
      (object, key) => withValue(object, ['metadata', 'annotations', `pv.kubernetes.io/${key}`], undefined),
      saved,
    ),
  }),
};

export const volumeReturn: Kind = {
  creationStage: -1,
  // It stays reserved for its claim by name, since a claim that comes back has a new UID.
  creatable(saved) {
    const { claimRef, ...spec } = saved.spec as V1PersistentVolumeSpec;
    return {
      object: {
        ...saved,
        spec: { ...spec, claimRef: claimRef && { ...claimRef, uid: undefined, resourceVersion: undefined } },
      },
    };
  },
};

/** Admission turns down an object that names one of these before it exists. */
export const namedByOthers: Kind = { creationStage: -1 };

export const namespaceReturn: Kind = { takesAlong: async () => 'everything in it' };

export const definitionReturn: Kind = {
  async takesAlong(reader, { metadata }, saved) {
    const type = await reader.type(metadata.name).catch(() => undefined);
    // Any failure to count, a dead conversion webhook above all, must not stand in the way of the deletion.
    const objects =
      type &&
      (await reader
        .list(type, { metadataOnly: true }, (it) => (saved.has(it.metadata.uid) ? undefined : true))
        .catch(() => undefined));
    if (!objects) return 'its objects, which could not be counted,';
    return objects.length === 0 ? undefined : `its ${plural(objects.length, 'object')}`;
  },
};

/** The controller that fills in an aggregated role does so by server-side apply, which creates what is missing. */
export const clusterRole: Kind = {
  mayLeaveRemnant: (object) => 'aggregationRule' in object,
  isRemnant: ({ metadata: { managedFields = [] } }) =>
    managedFields.length > 0 && managedFields.every(({ manager }) => manager === 'clusterrole-aggregation-controller'),
};
