// chartsweep's own hook objects with no run behind them. A run removes its own, so these never started or were killed.

import { refOfTarget } from '../../change/builders.ts';
import type { Target } from '../../change/change.ts';
import { builtIn } from '../../kube/built-in.ts';
import { concurrently, groupBy } from '../../kube/concurrently.ts';
import { describe } from '../../kube/objects.ts';
import { hasStatus } from '../../kube/status.ts';
import { keepMarkOn } from '../../ownership/keep-marks.ts';
import { trackerOf } from '../../ownership/trackers.ts';
import { conditionOf, type Observed } from '../../resources/conditions.ts';
import { isReady } from '../../resources/pod.ts';
import { listSome } from '../../util/text.ts';
import { stillAsSeen } from './backends.ts';
import type { Finding } from './finding.ts';
import { isInScope, type Look } from './look.ts';
import { type Installed, isUnderWay, keyOfRelease } from './releases.ts';

const JOB = 'chartsweep/job';
const OWN = `app.kubernetes.io/name=chartsweep,${JOB}`;
const RBAC = ['clusterroles', 'clusterrolebindings', 'roles', 'rolebindings'].map(
  (plural) => `${plural}.rbac.authorization.k8s.io`,
);
/** In the order in which Helm replaces them for a new run. */
const PART_TYPES = [
  'configmaps',
  'networkpolicies.networking.k8s.io',
  'serviceaccounts',
  ...RBAC,
  'replicasets.apps',
  'jobs.batch',
];

interface Part extends Target {
  object: Observed;
  job: string;
  /** The namespace in which its Job or watcher runs. */
  home: string;
  release?: string;
}

function partOf(target: Target & { object: Observed }): Part {
  const { name, namespace = '', labels = {} } = target.object.metadata;
  return {
    ...target,
    object: { metadata: { ...target.object.metadata, managedFields: undefined }, status: target.object.status },
    job: labels[JOB] ?? '',
    // Outside its own namespace, a role's name ends with that.
    home: name.split(':')[1] ?? namespace,
    release: labels['chartsweep/release'] ?? labels['app.kubernetes.io/instance'],
  };
}

/** A hook has roles in every namespace that its steps name. */
function listParts({ reader, namespace }: Look, resource: string): Promise<Part[]> {
  const type = builtIn(resource);
  const listIn = (place: string | undefined): Promise<Part[]> =>
    reader.list(type, { namespace: place, labels: OWN }, (object: Observed) => partOf({ type, object }));
  if (!namespace || !RBAC.includes(resource)) return listIn(namespace);
  return listIn(undefined).catch((error: unknown) => {
    if (!hasStatus(error, 403) || !type.namespaced) throw error;
    return listIn(namespace);
  });
}

const isJob = ({ type }: Part): boolean => type.kind === 'Job';

const isRunning = (part: Part): boolean =>
  isJob(part)
    ? !['Complete', 'Failed'].some((it) => conditionOf(part.object, it)?.status === 'True')
    : isReady(part.object);

/** Argo CD removes its hooks by itself, and shows those that it has not. */
function isHelmsHook(part: Part): boolean {
  const { annotations, deletionTimestamp } = part.object.metadata;
  return (
    Boolean(annotations?.['helm.sh/hook']) && !deletionTimestamp && !trackerOf(part) && !keepMarkOn(part.object, {})
  );
}

/** The parts are those of one Job or watcher in one namespace. */
function findingOn(look: Look, parts: [Part, ...Part[]], status: string | undefined): Finding {
  const [first] = parts;
  const { job, home, release } = first;
  const { namespace } = first.object.metadata;
  const main = parts.findLast(({ type }) => !type.kind.endsWith('Binding')) ?? first;
  const others = parts.filter((it) => it !== main).map((it) => describe({ ...refOfTarget(it), namespace: undefined }));
  const spec = {
    resources: [...new Set(parts.map(({ type }) => type.resource))],
    ...(namespace && { namespace }),
    names: [...new Set(parts.map(({ object }) => object.metadata.name))],
    selector: `${JOB}=${job}`,
  };
  const madeAt = Math.max(...parts.map(({ object }) => Date.parse(object.metadata.creationTimestamp ?? '')));
  const doubt =
    (status === 'failed' &&
      'Its release has failed, so it may still have steps to run. If it cannot start, delete it.') ||
    (look.reader.now() - madeAt < look.pendingForMs && 'It is new. If Helm has ended, delete it.');
  return {
    ...refOfTarget(main),
    reason: 'leftover-hook',
    message: `It is a hook of chartsweep's, for release ${home}/${release}, and no run is behind it.${others.length > 0 ? ` With it go ${listSome(others, 6)}.` : ''}`,
    next: doubt || 'Delete it.',
    mend: {
      step: { when: { exists: stillAsSeen(first, 'uid') }, delete: spec },
      run: { namespace: namespace ?? 'default' },
      planned: !doubt,
    },
  };
}

export async function findLeftoverHooks(look: Look, releases: Installed[]): Promise<Finding[]> {
  const runs = await look.attempt("chartsweep's own hooks were not checked", () =>
    concurrently(['pods', 'jobs.batch'], (resource) => listParts(look, resource)),
  );
  if (!runs) return [];
  const running = new Set(runs.flat().flatMap((it) => (isRunning(it) ? `${it.home}/${it.job}` : [])));
  const lists = await concurrently(PART_TYPES, async (resource) =>
    resource === 'jobs.batch'
      ? runs.flat().filter(isJob)
      : ((await look.attempt(`chartsweep's own ${resource} were not checked`, () => listParts(look, resource))) ?? []),
  );
  const heads = new Map(releases.map((it) => [keyOfRelease(it), it.head?.newest]));
  const newestOf = ({ home, release = '' }: Part) => heads.get(keyOfRelease({ namespace: home, name: release }));
  const left = lists.flat().filter((part) => {
    const newest = newestOf(part);
    if (!isHelmsHook(part) || !isInScope(look, part.home) || running.has(`${part.home}/${part.job}`)) return false;
    // A Job that has ended is kept for its log, until its event runs again.
    return !newest || newest.status === 'uninstalled' || (!isUnderWay(newest) && !isJob(part));
  });
  const groups = groupBy(left, ({ home, job, object }) => `${home}/${job}/${object.metadata.namespace}`);
  return [...groups.values()].map((parts) => findingOn(look, parts, newestOf(parts[0])?.status));
}
