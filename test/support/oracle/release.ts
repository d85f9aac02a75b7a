// A release whose every install or upgrade is first forecast, then really done, and the two compared.
import assert from 'node:assert/strict';
import { symlinkSync } from 'node:fs';
import { basename, join } from 'node:path';
import { dump, loadAll } from 'js-yaml';
import { api } from '../api.ts';
import { onCleanup, tempDir } from '../cleanup.ts';
import { kubectl, runClient } from '../clients.ts';
import { cluster } from '../cluster/facts.ts';
import { send } from '../cluster/request.ts';
import { toolPath } from '../cluster/tools.ts';
import { eventually } from '../eventually.ts';
import { faultProxy } from '../fault-proxy.ts';
import { namespace } from '../namespaces.ts';
import type { Manifest } from '../objects.ts';
import { projectRoot } from '../process.ts';
import { chartsweep } from '../program.ts';
import { statusesWritten } from '../workloads.ts';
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
  /** An object's `text` is YAML that is added to it as it stands. One that is `inSubchart` goes there. */
  templates: Manifest[];
  crds?: Manifest[];
  /** For both Helm and `preview`. */
  flags?: string[];
  /** The Helm plugin renders it, in place of `helm template`. */
  byPlugin?: boolean;
  /** Helm's write of the last template waits until the server would take it, or until it would refuse it. */
  lastPasses?: boolean;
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
    objects.map(({ text, inSubchart, ...object }, index) => [
      `${inSubchart ? 'charts/part/' : ''}${dir}/${100 + index}/${object.kind}/${object.metadata?.name}.yaml`,
      dump(object, { noRefs: true }) + (text ?? ''),
    ]);
  const files = Object.fromEntries([...filesIn('templates', templates), ...filesIn('crds', crds)]);
  const about = (name: string) => dump({ apiVersion: 'v2', name, version: '1.0.0' });
  if (templates.some((it) => it.inSubchart)) files['charts/part/Chart.yaml'] = about('part');
  return tempDir({ 'Chart.yaml': about('shop'), ...files });
}

async function plugin(major: 3 | 4, args: string[]) {
  const env = { HELM_PLUGINS: tempDir() };
  symlinkSync(projectRoot, join(env.HELM_PLUGINS, 'chartsweep'));
  const options = { env, kubeconfig: auditedKubeconfig(), allowFailure: true };
  return runClient(await toolPath(`helm${major}`), ['chartsweep', ...args], options);
}

/** The server takes a moment to enforce a rule that Helm has just written. These flags make Helm wait for that. */
async function patientFlags({ templates, lastPasses }: Chart): Promise<string[]> {
  if (lastPasses === undefined) return [];
  const { kind, metadata } = templates.at(-1);
  const { kubeconfig } = await faultProxy({
    async hook({ method, path, query, headers, body }) {
      if (!path.includes(`/${kind.toLowerCase()}s`)) return;
      const name = method === 'POST' ? JSON.parse(body).metadata?.name : method === 'PATCH' && basename(path);
      if (name !== metadata.name) return;
      const trial = `${path}?${new URLSearchParams({ ...query, dryRun: 'All' })}`;
      const attempt = () => send(cluster.admin, method, trial, JSON.parse(body), headers['content-type']);
      await eventually(async () => (await attempt()).status < 300 === lastPasses, { timeout: 30_000 });
    },
  });
  return ['--kubeconfig', kubeconfig];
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

  /** Deploys, and reads what stopped Helm. */
  async function attempt(dir: string, args: string[]) {
    const { code, stderr } = await deploy(dir, args);
    if (code === 0) return { stderr: 'passed', failures: [], isComplete: true };
    const { failures, isComplete } = helmFailures(stderr, known);
    // An update that is refused as immutable may hide that the object could not be created either.
    for (const { reasons, objects } of failures.filter((it) => it.reasons.join() === 'immutable')) {
      const input = JSON.stringify(objects.at(-1));
      const created = await kubectl(['create', '--dry-run=server', '--validate=false', '-n', ns, '-f', '-'], {
        input,
        allowFailure: true,
      });
      if (created.stderr.includes(' is invalid')) reasons.push('invalid');
    }
    return { stderr, failures, isComplete };
  }

  /** Forecasts the chart in `dir`, and deploys it. `values` are for Helm alone, and `flags` for `preview` too. */
  async function compareChart(dir: string, values: string[] = [], flags: string[] = [], about = '', byPlugin = false) {
    const major = exists ? later : first;
    const render = ['template', 'shop', dir, '--include-crds', ...(exists ? ['--is-upgrade'] : []), ...values];
    const { stdout: input } = await helm(major, render);
    remember(loadAll(input, { json: true }).filter(Boolean) as Manifest[]);
    const own = ['-n', ns, '-o', 'json', '--log-level=debug', ...flags];
    const forecast = byPlugin
      ? await plugin(major, ['preview', 'shop', dir, ...values, ...own])
      : await chartsweep(['preview', '-', '--release=shop', ...own, `--helm-version=${major}`], {
          input,
          kubeconfig: auditedKubeconfig(),
        });
    const blockers: Blocker[] = forecast.stdout ? JSON.parse(forecast.stdout).blockers : [];

    if (flags.includes('--force-replace')) await statusesWritten(ns);
    const args = [...values, ...flags.map((flag) => (major === 3 && flag === '--force-replace' ? '--force' : flag))];
    const { stderr, failures, isComplete } = await attempt(dir, args);
    const missed = failures.filter((failure) => !blockers.some((it) => explains(it, failure))).map(({ text }) => text);
    const unexplained = (by: HelmFailure[]) => blockers.filter((it) => !by.some((failure) => explains(it, failure)));
    let falseAlarms = isComplete ? unexplained(failures) : [];
    // A conflict hides what else is wrong with its object, until Helm is told to force it.
    if (falseAlarms.length > 0 && failures.some(({ reasons }) => reasons.includes('conflict'))) {
      falseAlarms = unexplained([...failures, ...(await attempt(dir, [...args, '--force-conflicts'])).failures]);
    }
    const leaks = [SECRET, btoa(SECRET)].filter((it) => (forecast.stdout + forecast.stderr).includes(it));
    return {
      failures,
      blockers,
      found: { code: forecast.code, missed, falseAlarms, leaks },
      agreement: { code: failures.length === 0 ? 0 : 3, missed: [], falseAlarms: [], leaks: [] },
      context: `${about}\nHelm: ${stderr.slice(-2500)}\nForecast: ${forecast.stdout || forecast.stderr.slice(-1000)}`,
    };
  }

  const here = (object: Manifest) => edited(object, { 'metadata.namespace': object.metadata.namespace ?? ns });

  return {
    ns,
    here,
    helm: (args: string[]) => helm(later, args),
    compareChart,
    compare: async (chart: Chart, about?: string) =>
      compareChart(writeChart(chart), await patientFlags(chart), chart.flags, about, chart.byPlugin),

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
