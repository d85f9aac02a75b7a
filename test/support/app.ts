// A user's Helm release, in the few shapes that the cases need.
import { api } from './api.ts';
import { parentChart } from './charts.ts';
import { helm } from './clients.ts';
import type { Manifest } from './objects.ts';
import { deployment, type WorkloadOptions } from './workloads.ts';

export const HELM_MAJORS = [3, 4] as const;

/** A Deployment with no pods, for a chart or, with `ns`, for the API. */
export const idle = (name: string, options: WorkloadOptions & { ns?: string } = {}) => {
  const { ns, ...rest } = options;
  return deployment(ns, name, { paused: true, ...rest });
};

export function withoutReplicas(workload: Manifest): Manifest {
  return { ...workload, spec: { ...(workload.spec as object), replicas: undefined } };
}

/** The API server rejects it, so the upgrade fails after its manifest is applied and before any later hook. */
export const FAILING_HOOK = {
  apiVersion: 'v1',
  kind: 'ConfigMap',
  metadata: { name: 'Not_Valid', annotations: { 'helm.sh/hook': 'post-upgrade' } },
};

interface Deploy {
  /** chartsweep's steps. Without them the chart does not depend on chartsweep. */
  steps?: object[];
  values?: object;
  args?: string[];
  allowFailure?: boolean;
}

export function app(major: 3 | 4, ns: string, name = 'shop', env: NodeJS.ProcessEnv = {}) {
  const run = (args: string[], allowFailure = false) => helm(major)([...args, '-n', ns], { env, allowFailure });
  function deploy(templates: (string | object)[], { steps, values, args = [], allowFailure }: Deploy = {}) {
    const chart = parentChart({ templates, dependency: Boolean(steps), values: { chartsweep: { steps, ...values } } });
    return run(['upgrade', '--install', name, chart, ...args], allowFailure);
  }
  return {
    run,
    deploy,
    async fail(templates: (string | object)[], options: Deploy = {}) {
      const result = await deploy([...templates, FAILING_HOOK], { ...options, allowFailure: true });
      if (!result.stderr.includes('Not_Valid'))
        throw new Error(`The upgrade did not fail as planned: ${result.stderr}`);
      return result;
    },
    status: async (): Promise<string> => JSON.parse((await run(['status', name, '-o', 'json'])).stdout).info.status,
  };
}

/** Each Deployment's count, by name. */
export async function counts(namespace: string, kind = 'Deployment') {
  const workloads = await api.list('apps/v1', kind, { namespace });
  return Object.fromEntries(workloads.map(({ metadata, spec }) => [metadata.name, spec?.replicas]));
}

export const deploymentsIn = async (namespace: string) => Object.keys(await counts(namespace)).sort();

export const holdsRecord = (namespace: string) =>
  api.get({ apiVersion: 'v1', kind: 'ConfigMap', namespace, name: 'chartsweep-holds' });
