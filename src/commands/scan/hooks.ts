// chartsweep's own hook objects with no run behind them. A run removes its own, so these never started or were killed.

import { refOfTarget } from '../../change/builders.ts';
import type { Target } from '../../change/change.ts';
import { hasEnded } from '../../change/goals.ts';
import { isUnderWay } from '../../helm/store.ts';
import { builtIn } from '../../kube/built-in.ts';
import { groupBy } from '../../kube/concurrently.ts';
import { describe } from '../../kube/objects.ts';
import { unlessForbidden } from '../../kube/status.ts';
import { keepMarkOn } from '../../ownership/keep-marks.ts';
import { trackerOf } from '../../ownership/trackers.ts';
import type { Observed } from '../../resources/conditions.ts';
import { isReady } from '../../resources/pod.ts';
import { listSome } from '../../util/text.ts';
import { asSeen, attempt, collect, type Finding, isInScope, propose, type Scan } from './check.ts';
import { type Installed, keyOfRelease } from './releases.ts';
import { JOB_LABEL as JOB } from './survey.ts';

const OWN = `app.kubernetes.io/name=chartsweep,${JOB}`;
const RBAC = ['clusterroles', 'clusterrolebindings', 'roles', 'rolebindings'].map(
  (plural) => `${plural}.rbac.authorization.k8s.io`,
);
/** In the order in which Helm replaces them for a new run. Jobs come last. */
const PART_TYPES = ['configmaps', 'networkpolicies.networking.k8s.io', 'serviceaccounts', ...RBAC, 'replicasets.apps'];

/** One of the objects that the chart makes for a Job or a watcher. */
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
async function listParts({ reader, namespace, mayHave }: Scan, resource: string): Promise<Part[]> {
  const type = builtIn(resource);
  async function listIn(place: string | undefined): Promise<Part[]> {
    // What is running is asked afresh.
    if (PART_TYPES.includes(resource) && !(await mayHave(type, place, JOB))) return [];
    return reader.list(type, { namespace: place, labels: OWN }, (object: Observed) => partOf({ type, object }));
  }
  if (!namespace || !RBAC.includes(resource)) return listIn(namespace);
  return type.namespaced ? ((await listIn(undefined).catch(unlessForbidden)) ?? listIn(namespace)) : listIn(undefined);
}

const isJob = ({ type }: Part): boolean => type.kind === 'Job';

const isRunning = (part: Part): boolean => (isJob(part) ? !hasEnded(part.object) : isReady(part.object));

/** Argo CD removes its hooks by itself, and shows those that it has not. */
function isHelmsHook(part: Part): boolean {
  const { annotations, deletionTimestamp } = part.object.metadata;
  return (
    Boolean(annotations?.['helm.sh/hook']) && !deletionTimestamp && !trackerOf(part) && !keepMarkOn(part.object, {})
  );
}

/** The parts are those of one Job or watcher in one namespace. */
function findingOn(scan: Scan, parts: [Part, ...Part[]], status: string | undefined): Finding {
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
  const ifNew = scan.reader.now() - madeAt < scan.pendingForMs ? 'It is new. If Helm has ended, delete it.' : undefined;
  const ifFailed = 'Its release has failed, so it may still have steps to run. If it cannot start, delete it.';
  const step = { when: { exists: asSeen(first, 'uid') }, delete: spec };
  return {
    ...refOfTarget(main),
    reason: 'leftover-hook',
    message: `It is a hook of chartsweep's, for release ${home}/${release}, and no run is behind it.${others.length > 0 ? ` With it go ${listSome(others, 6)}.` : ''}`,
    ...propose(
      'Delete it.',
      { step, run: { namespace: namespace ?? 'default' } },
      status === 'failed' ? ifFailed : ifNew,
    ),
  };
}

export async function findLeftoverHooks(scan: Scan, releases: Promise<Installed[]>): Promise<Finding[]> {
  const listing = collect(['pods', 'jobs.batch'], (resource) => listParts(scan, resource));
  const runs = await attempt(scan, "chartsweep's own hooks were not checked", listing);
  if (!runs) return [];
  const running = new Set(runs.filter(isRunning).map((it) => `${it.home}/${it.job}`));
  const others = await collect(PART_TYPES, (resource) =>
    attempt(scan, `chartsweep's own ${resource} were not checked`, listParts(scan, resource)),
  );
  const heads = new Map((await releases).map((it) => [keyOfRelease(it), it.head?.newest]));
  const newestOf = ({ home, release = '' }: Part) => heads.get(keyOfRelease({ namespace: home, name: release }));
  const left = [...others, ...runs.filter(isJob)].filter((part) => {
    const newest = newestOf(part);
    if (!isHelmsHook(part) || !isInScope(scan, part.home) || running.has(`${part.home}/${part.job}`)) return false;
    // A Job that has ended is kept for its log, until its event runs again.
    return !newest || newest.status === 'uninstalled' || (!isUnderWay(newest) && !isJob(part));
  });
  const groups = groupBy(left, ({ home, job, object }) => `${home}/${job}/${object.metadata.namespace}`);
  return [...groups.values()].map((parts) => findingOn(scan, parts, newestOf(parts[0])?.status));
}
