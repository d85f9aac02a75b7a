// Claims and volumes, and which of them go with a workload.

import type { KubeObject, ResourceType } from '../kube/objects.ts';
import { inProgress, type Observed, type ResourceStatus } from './conditions.ts';
import { type Kind, withoutPaths } from './kind.ts';

export type Moment = 'whenScaled' | 'whenDeleted';

interface Storage {
  deleteClaim?: boolean;
  volumes?: Storage[];
}

interface VolumeSpec {
  persistentVolumeClaimRetentionPolicy?: Partial<Record<Moment, string>>;
  volumeClaimTemplates?: unknown[];
  volumeClaimDeletePolicy?: string;
  storage?: Storage;
  kafka?: VolumeSpec;
  /** A UnitedDeployment's, which holds the spec of the workloads that it makes. */
  template?: Partial<Record<(typeof SUBSETS)[number], { spec?: VolumeSpec }>>;
}

/** Why claims would go at this moment, and the first way to keep them. */
type Rule = (spec: VolumeSpec, moment: Moment) => string | undefined;

const SUBSETS = ['cloneSetTemplate', 'statefulSetTemplate', 'advancedStatefulSetTemplate'] as const;

/** A custom resource may hold anything under these names. */
const listIn = <T>(value: T[] | undefined): T[] => (Array.isArray(value) ? value : []);

const deletesClaims = (storage: Storage | undefined): boolean =>
  storage?.deleteClaim === true || listIn(storage?.volumes).some(deletesClaims);

function reduced(spec: VolumeSpec | undefined): VolumeSpec {
  const subsets = SUBSETS.flatMap((key) =>
    spec?.template?.[key] ? [[key, { spec: reduced(spec.template[key].spec) }]] : [],
  );
  return {
    persistentVolumeClaimRetentionPolicy: spec?.persistentVolumeClaimRetentionPolicy,
    ...(listIn(spec?.volumeClaimTemplates).length > 0 && { volumeClaimTemplates: [{}] }),
    ...(spec?.volumeClaimDeletePolicy && { volumeClaimDeletePolicy: spec.volumeClaimDeletePolicy }),
    ...((deletesClaims(spec?.storage) || deletesClaims(spec?.kafka?.storage)) && { storage: { deleteClaim: true } }),
    ...(subsets.length > 0 && { template: Object.fromEntries(subsets) }),
  };
}

/** The part of a spec that `volumesLost` looks at. It is small, so a change can carry it. */
export const volumeSpecOf = ({ spec }: KubeObject): VolumeSpec => reduced(spec as VolumeSpec | undefined);

/** A StatefulSet's policy. Many custom resources have the same field, and hand it on to one. */
const byRetentionPolicy: Rule = (spec, moment) =>
  spec.persistentVolumeClaimRetentionPolicy?.[moment] === 'Delete'
    ? `(${moment}: Delete). Set the policy to Retain`
    : undefined;

const byKruise: Rule = (spec) =>
  spec.volumeClaimTemplates && "(Kruise deletes a CloneSet's claims with its pods). Leave it out of the selection";

const byStrimzi: Rule = (spec) => spec.storage && '(deleteClaim: true). Set that to false';

const RULES: Record<string, Rule> = {
  'clonesets.apps.kruise.io': byKruise,
  'uniteddeployments.apps.kruise.io': ({ template = {} }, moment) =>
    SUBSETS.map((key) =>
      (key === 'cloneSetTemplate' ? byKruise : byRetentionPolicy)(template[key]?.spec ?? {}, moment),
    ).find(Boolean),
  'kafkas.kafka.strimzi.io': byStrimzi,
  'kafkanodepools.kafka.strimzi.io': byStrimzi,
  'elasticsearches.elasticsearch.k8s.elastic.co': ({ volumeClaimDeletePolicy }) =>
    volumeClaimDeletePolicy === 'DeleteOnScaledownOnly'
      ? undefined
      : '(its operator deletes the claims with it). Set volumeClaimDeletePolicy to DeleteOnScaledownOnly',
  'clusters.postgresql.cnpg.io': () => '(it owns its claims). Leave it out of the selection',
};

/** Why a workload's claims would go at this moment, and the first way to keep them. */
export function volumesLost(
  { resource }: Pick<ResourceType, 'resource'>,
  object: KubeObject,
  moment: Moment,
): string | undefined {
  const cause = (RULES[resource] ?? byRetentionPolicy)(volumeSpecOf(object), moment);
  return cause && `it would lose its volumes ${cause}`;
}

function unlessInPhase({ status }: Observed, ...phases: string[]): ResourceStatus | undefined {
  const phase = status?.phase ?? 'Pending';
  return phases.includes(phase) ? undefined : inProgress(`it is ${phase}, not ${phases[0]}`);
}

/** These say that a claim is bound already. With them, one that its volume does not point to yet is Lost for good. */
const BINDING_MARKS = ['bind-completed', 'bound-by-controller'].map((key) => [
  'metadata',
  'annotations',
  `pv.kubernetes.io/${key}`,
]);

export const claim: Kind = {
  unready: (object) => unlessInPhase(object, 'Bound'),
  holdsData: 'deleting a claim may delete its volume',
  oneWay: ([part, key]) => (part === 'spec' && key === 'resources' ? 'Kubernetes does not shrink a claim' : undefined),
  creatable: (saved) => ({ object: withoutPaths(saved, BINDING_MARKS) }),
};

/** A saved volume stays reserved for its claim by name alone, since a claim that comes back has a new UID. */
const CLAIM_IDENTITY = ['uid', 'resourceVersion'].map((key) => ['spec', 'claimRef', key]);

export const volume: Kind = {
  unready: (object) => unlessInPhase(object, 'Available', 'Bound'),
  holdsData: 'deleting a volume may delete its data',
  losesData: (path, value) =>
    path.at(-1) === 'persistentVolumeReclaimPolicy' && (value === 'Delete' || value === 'Recycle')
      ? `with the policy ${value}, a volume loses its data as soon as it has no claim`
      : undefined,
  creationStage: -1,
  creatable: (saved) => ({ object: withoutPaths(saved, CLAIM_IDENTITY) }),
};
