// Previews a Helm operation, to compare it afterwards with what the hooks really did.
import { expect } from 'vitest';
import { reportOf } from '../../src/change/report.ts';
import { HISTORY, HISTORY_NAME } from '../../src/state/history.ts';
import { type ConfigMap, decode } from '../../src/state/store.ts';
import { api } from './api.ts';
import { helm } from './clients.ts';
import { eventually } from './eventually.ts';
import { faultProxy } from './fault-proxy.ts';
import { chartsweep, type Report } from './program.ts';

type Run = Pick<Report, 'status' | 'steps'> & { plan: string; event?: string };

/** The published JSON of `preview`. */
export interface Preview {
  status: string;
  operation: string;
  revision?: number;
  warnings: string[];
  blockers?: { kind: string; name: string; reason: string; message: string; fix: string; fields?: object[] }[];
  unchecked?: { kind: string; name: string; message: string }[];
  runs: (Run & { operation: string; job: string })[];
}

/** Previews what Helm has rendered, and checks that every write is a dry run. */
export async function previewOf(rendered: string, args: string[] = [], kubeconfig?: string) {
  const proxy = await faultProxy({ kubeconfig });
  const result = await chartsweep(['preview', '-', '-o', 'json', ...args], {
    input: rendered,
    kubeconfig: proxy.kubeconfig,
  });
  // A review is a question, which the server does not store.
  const sent = proxy.requests.filter(({ path }) => !path.endsWith('/selfsubjectaccessreviews'));
  expect(sent.filter(({ method, query }) => method !== 'GET' && query.dryRun !== 'All')).toEqual([]);
  return Object.assign(result, { preview: result.report as unknown as Preview });
}

async function storedRuns(namespace: string) {
  const found = await api.get({ apiVersion: 'v1', kind: 'ConfigMap', namespace, name: HISTORY_NAME });
  const history = found && decode(HISTORY, found as ConfigMap);
  return history?.content.runs.map((entry) => ({ ...entry, steps: reportOf(history, entry)?.steps ?? [] })) ?? [];
}

const NO_CHANGE = ['unchanged', 'absent', 'kept', 'refused', 'failed'];

type Result = Run['steps'][number]['objects'][number];

const briefly = ({ kind, name, outcome, reason }: Result) => `${kind} ${name} ${outcome}/${reason}`;

/** Whether a controller removes its finalizer in time cannot be foreseen. The object goes either way. */
const exactly = (result: Result) =>
  `${result.namespace ?? ''} ${briefly(result).replace(/\/finalizers-removed$/, '/selected')}`;

/** A line for each change, and for each run that does not succeed. */
export const changesOf = (runs: Run[], inWords = briefly) =>
  runs.flatMap(({ event, status, steps }) => [
    ...steps.flatMap(({ name: step, objects }) =>
      objects
        .filter(({ outcome }) => !NO_CHANGE.includes(outcome))
        .map((result) => `${event} ${step}: ${inWords(result)}`)
        .sort(),
    ),
    ...(['failed', 'refused'].includes(status) ? [`${event} ${status}`] : []),
  ]);

/**
 * Call it just before an install, an upgrade or an uninstall, with Helm's `-f` and `--set` in `args`. Call what it gives
 * afterwards: it checks that the reports stored since then have the changes that were previewed, and gives those.
 * With an event, it compares only that one.
 */
export async function previewFirst(major: 3 | 4, release: string, chart: string, ns: string, args: string[] = []) {
  const labelSelector = `owner=helm,name=${release}`;
  const isUpgrade = (await api.list('v1', 'Secret', { namespace: ns, labelSelector })).length > 0;
  const flags = ['-n', ns, '--include-crds', ...(isUpgrade ? ['--is-upgrade'] : []), ...args];
  const { preview } = await previewOf((await helm(major)(['template', release, chart, ...flags])).stdout);
  const earlier = new Set((await storedRuns(ns)).map(({ run }) => run));

  return async function asPreviewed(only?: string): Promise<string[]> {
    const since = async () => (await storedRuns(ns)).filter(({ run }) => !earlier.has(run));
    // Helm does not wait for a Job on `rollout`.
    const awaited = preview.runs.some((it) => it.event === 'rollout' && it.status !== 'not-run' && !only);
    await eventually(async () => {
      const runs = await since();
      const hasRollout = runs.some(({ event = '' }) => event === 'rollout' || event.endsWith('-delete'));
      return runs.every(({ status }) => status !== 'unfinished') && (hasRollout || !awaited);
    });
    const real = await since();
    const isUninstall = real.some(({ event = '' }) => event.endsWith('-delete'));
    const operation = isUninstall ? 'uninstall' : preview.operation;
    const foreseen = preview.runs.filter((it) => (only ? it.event === only : it.operation === operation));
    const happened = real.filter(({ event }) => (only ? event === only : event !== 'failure'));
    expect(changesOf(foreseen, exactly), JSON.stringify(preview)).toEqual(changesOf(happened, exactly));
    const records = await api.list('v1', 'Secret', {
      namespace: ns,
      labelSelector: `${labelSelector},version=${preview.revision}`,
    });
    if (records[0]?.metadata.labels?.status === 'deployed')
      expect([preview.blockers, preview.unchecked], 'Helm has passed').toEqual([[], []]);
    return changesOf(foreseen);
  };
}
