// What the chart renders, with no cluster.
import type { V1Container, V1JobSpec, V1PolicyRule } from '@kubernetes/client-node';
import { dump, loadAll } from 'js-yaml';
import { chartPath, imageValues } from './charts.ts';
import { tempFile } from './cleanup.ts';
import { helm } from './clients.ts';
import type { Manifest } from './objects.ts';

export interface Rendered extends Manifest {
  metadata: Manifest['metadata'] & { name: string };
  spec?: V1JobSpec & { jobTemplate?: { spec: V1JobSpec } };
  rules?: V1PolicyRule[];
  subjects?: { name: string; namespace: string }[];
  roleRef?: { name: string };
}

export const parseManifests = (text: string) => loadAll(text).filter(Boolean) as Rendered[];

export interface RenderOptions {
  major?: 3 | 4;
  release?: string;
  namespace?: string;
  chart?: string;
  args?: string[];
}

/** Runs `helm template`, and gives its result whether it passes or not. */
export function template(values: object, options: RenderOptions = {}) {
  const { major = 4, release = 'app', namespace = 'shop', chart = chartPath, args = [] } = options;
  const file = tempFile('values.yaml', dump(JSON.parse(JSON.stringify({ image: imageValues, ...values }))));
  return helm(major)(['template', release, chart, '-n', namespace, '-f', file, ...args], { allowFailure: true });
}

export async function render(values: object, options?: RenderOptions): Promise<Rendered[]> {
  const { code, stdout, stderr } = await template(values, options);
  if (code !== 0) throw new Error(stderr);
  return parseManifests(stdout);
}

export const jobsOf = (objects: Rendered[]) => objects.filter(({ kind }) => kind === 'Job' || kind === 'CronJob');
export const jobSpecOf = (job?: Rendered) => (job?.spec?.jobTemplate?.spec ?? job?.spec) as V1JobSpec;
export const containerOf = (job?: Rendered) => jobSpecOf(job).template.spec?.containers[0] as V1Container;

/** The plan's text as the program gets it from the kubelet. */
export const planOf = (job?: Rendered) => (containerOf(job).env?.[0]?.value ?? '').replaceAll('$$', () => '$');

/** One entry for each verb on each name that the roles among these objects grant. */
export function grantsOf(objects: Rendered[]) {
  return objects.flatMap(({ metadata: { namespace }, rules = [] }) =>
    rules.flatMap(({ apiGroups = [], resources = [], verbs, resourceNames }) =>
      apiGroups.flatMap((group) =>
        resources.flatMap((resource) =>
          verbs.flatMap((verb) =>
            (resourceNames ?? [undefined]).map((name) => ({ namespace, group, resource, verb, name })),
          ),
        ),
      ),
    ),
  );
}
