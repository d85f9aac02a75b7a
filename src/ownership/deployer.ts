// Which deployer started this run. A chart cannot tell: `helm template` looks like a first install to it.

import type { Rule } from '../kube/access.ts';
import { builtIn, JOBS } from '../kube/built-in.ts';
import type { Reader } from '../kube/client.ts';
import type { KubeObject, ManagedFields } from '../kube/objects.ts';
import { applicationOf, TRACKING_ID, type Tracker } from './trackers.ts';

type Deployer = 'argocd' | 'helm' | 'unknown';

const ARGO_CD_MANAGERS = ['argocd-controller', 'argocd-application-controller'];

export const isArgoCd = ({ manager = '' }: ManagedFields): boolean => ARGO_CD_MANAGERS.includes(manager);

export const ownJobRule = (namespace: string, name: string): Rule => ({
  resource: JOBS,
  verbs: ['get'],
  namespace,
  names: [name],
});

function makerOf({ metadata: { namespace, name, annotations, managedFields = [] } }: KubeObject): Deployer {
  // Helm comes first, since a chart can render any annotation.
  if (managedFields.some(({ manager }) => manager === 'helm')) return 'helm';
  const isTracked = annotations?.[TRACKING_ID]?.endsWith(`:batch/Job:${namespace}/${name}`);
  return isTracked || managedFields.some(isArgoCd) ? 'argocd' : 'unknown';
}

const ownJob = (reader: Reader, namespace: string, name: string): Promise<KubeObject | undefined> =>
  reader.get({ type: builtIn(JOBS), namespace, name }, { metadataOnly: true });

/** Who made the Job that this run is in. */
export async function findDeployer(reader: Reader, namespace: string, name: string): Promise<Deployer> {
  const job = await ownJob(reader, namespace, name);
  return job ? makerOf(job) : 'unknown';
}

interface Run {
  reader: Reader;
  namespace: string;
  release?: string;
  job?: string;
}

/** The Argo CD Application that deploys `release`, if that is the run's own and the run's Job shows it. */
export async function findApplication(run: Run, release: string | undefined): Promise<Tracker | undefined> {
  const object = run.job && release === run.release && (await ownJob(run.reader, run.namespace, run.job));
  return object && makerOf(object) === 'argocd' ? applicationOf({ type: builtIn(JOBS), object }) : undefined;
}
