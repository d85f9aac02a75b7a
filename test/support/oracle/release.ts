// A release whose every install or upgrade is first forecast, then really done, and the two compared.
import assert from 'node:assert/strict';
import { dump, loadAll } from 'js-yaml';
import { api } from '../api.ts';
import { onCleanup, tempDir } from '../cleanup.ts';
import { runClient } from '../clients.ts';
import { toolPath } from '../cluster/tools.ts';
import { namespace } from '../namespaces.ts';
import type { Manifest } from '../objects.ts';
import { chartsweep } from '../program.ts';
import { auditedKubeconfig } from './audit.ts';
import { type HelmFailure, helmFailures } from './helm-errors.ts';
import { edited, SECRET } from './objects.ts';

/** Which Helm makes the release, and which upgrades it. */
export const DEPLOYERS = {
  'Helm 3': { first: 3, later: 3 },
  'Helm 4': { first: 4, later: 4 },
  'Helm 4 after Helm 3': { first: 3, later: 4 },
} as const;
export type Deployer = keyof typeof DEPLOYERS;

/** The namespaces of these releases start with it. */
export const PREFIX = 'oracle';

export interface Chart {
  /** An object's `text` is YAML that is added to it as it stands. */
  templates: Manifest[];
  crds?: Manifest[];
  /** For both Helm and `preview`. */
  flags?: string[];
}

export interface Blocker {
  kind?: string;
  name?: string;
  reason: string;
  fields?: unknown;
}

const CLUSTER_SCOPED = /^(Cluster|CustomResourceDefinition$|Namespace$|PriorityClass$|StorageClass$)/;

function writeChart({ templates, crds = [] }: Chart): string {
  // Helm names a hook by its file.
  const filesIn = (dir: string, objects: Manifest[]) =>
    objects.map(({ text, ...object }, index) => [
      `${dir}/${100 + index}/${object.kind}/${object.metadata?.name}.yaml`,
      dump(object, { noRefs: true }) + (text ?? ''),
    ]);
  const files = Object.fromEntries([...filesIn('templates', templates), ...filesIn('crds', crds)]);
  return tempDir({ 'Chart.yaml': dump({ apiVersion: 'v2', name: 'shop', version: '1.0.0' }), ...files });
}

const explains = ({ kind, name, reason }: Blocker, { reasons, objects }: HelmFailure) =>
  reasons.includes(reason) &&
  (objects.length === 0 || objects.some((it) => it.kind === kind && it.metadata.name === name));

export async function oracleRelease(deployer: Deployer) {
  const ns = await namespace({ prefix: PREFIX });
  const { first, later } = DEPLOYERS[deployer];
  const helm = async (major: 3 | 4, args: string[], allowFailure = false) =>
    runClient(await toolPath(`helm${major}`), [...args, '-n', ns], { allowFailure });
  const known: Manifest[] = [];
  let exists = false;

  function remember(objects: Manifest[]): void {
    known.push(...objects.flatMap((it) => (it.kind === 'List' ? it.items : it)).filter((it) => it.metadata?.name));
    for (const object of objects.filter(({ kind }) => CLUSTER_SCOPED.test(kind))) onCleanup(() => api.remove(object));
  }

  async function deploy(dir: string, args: string[]) {
    const result = await helm(exists ? later : first, [exists ? 'upgrade' : 'install', 'shop', dir, ...args], true);
    exists = true;
    return result;
  }

  /** Compares for the chart in `dir`. `args` are for both of Helm's commands. */
  async function compareChart(dir: string, args: string[] = [], flags: string[] = [], about = '') {
    const major = exists ? later : first;
    const render = ['template', 'shop', dir, '--include-crds', ...(exists ? ['--is-upgrade'] : []), ...args];
    const { stdout: input } = await helm(major, render);
    remember(loadAll(input, { json: true }).filter(Boolean) as Manifest[]);
    const version = `--helm-version=${major}`;
    const preview = ['preview', '-', '--release=shop', '-n', ns, '-o', 'json', '--log-level=debug', version, ...flags];
    const forecast = await chartsweep(preview, { input, kubeconfig: auditedKubeconfig() });
    const spelled = flags.map((flag) => (major === 3 && flag === '--force-replace' ? '--force' : flag));
    const real = await deploy(dir, [...args, ...spelled]);
    const { failures, isComplete } =
      real.code === 0 ? { failures: [], isComplete: true } : helmFailures(real.stderr, known);

    const context = `${about}\nHelm: ${real.stderr.slice(-2500) || 'passed'}\nForecast: ${forecast.stdout || forecast.stderr.slice(-1000)}`;
    const blockers = ((forecast.stdout && forecast.report.blockers) || []) as Blocker[];
    const missed = failures.filter((failure) => !blockers.some((it) => explains(it, failure))).map(({ text }) => text);
    const falseAlarms = blockers.filter((it) => isComplete && !failures.some((failure) => explains(it, failure)));
    const leaks = [SECRET, btoa(SECRET)].filter((it) => (forecast.stdout + forecast.stderr).includes(it));
    return {
      failures,
      blockers,
      context,
      found: { code: forecast.code, missed, falseAlarms, leaks },
      agreement: { code: real.code === 0 ? 0 : 3, missed: [], falseAlarms: [], leaks: [] },
    };
  }

  const here = (object: Manifest) => edited(object, { 'metadata.namespace': object.metadata.namespace ?? ns });

  return {
    ns,
    here,
    helm: (args: string[]) => helm(later, args),
    compareChart,
    compare: (chart: Chart, about?: string) => compareChart(writeChart(chart), [], chart.flags, about),

    /** Installs or upgrades with no forecast. */
    async deploy(templates: Manifest[], { fails = false, flags = [] as string[] } = {}) {
      remember(templates);
      const { code, stderr } = await deploy(writeChart({ templates }), flags);
      assert.equal(code !== 0, fails, stderr);
    },

    /** Changes a live object as `kubectl patch` would. */
    drift: (object: Manifest, patch: object) =>
      api.patch(here(object), patch, { fieldManager: 'kubectl-patch', type: 'strategic' }),
  };
}

export type OracleRelease = Awaited<ReturnType<typeof oracleRelease>>;
