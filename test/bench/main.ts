// npm run bench -- [--quick] [--profile DIR] [WORK...]
// Measures the built program side by side with kubectl and a bare-request floor. --quick makes three rounds at most, and
// leaves out kubectl's slow default forms. --profile keeps each work's request log and processor profile.

import { cpus } from 'node:os';
import { resolve } from 'node:path';
import { parseArgs } from 'node:util';
import { table } from '../../src/commands/common/report.ts';
import { withCleanup } from '../support/cleanup.ts';
import { cluster } from '../support/cluster/facts.ts';
import { pauseControllers, resumeControllers, startCluster } from '../support/cluster/lifecycle.ts';
import { debianPackages } from '../support/cluster/tools.ts';
import { heaviest, otherActions, standingSteps } from './actions.ts';
import { findOrphans, kubectlDefaults, nothingToDo, prune, pruneByList, scaleDown } from './commands.ts';
import { DRY_APPLY, forecast } from './forecast.ts';
import { besideLargeObjects, deleteLarge, manyHolds, manyNamespaces, manySteps } from './growth.ts';
import { hookShare } from './hooks.ts';
import { endOfWait, overSlowLink, ROUND_TRIP_MS } from './latency.ts';
import { type Figure, limits, profiling } from './measure.ts';
import { LOOP, scanReleases } from './scan.ts';

const { values, positionals } = parseArgs({
  options: { quick: { type: 'boolean' }, profile: { type: 'string' } },
  allowPositionals: true,
});
if (values.quick) limits.rounds = 3;
if (values.profile) profiling.dir = resolve(values.profile);

/** Others may be using a cluster that is already up, so its controllers are left running. */
const isShared = Boolean(process.env.CHARTSWEEP_TEST_CLUSTER);

let defaultsEnded: () => Promise<Figure[]> = async () => [];

// Those that need the controllers come first, while the cluster is still empty.
const WITH_CONTROLLERS = /^(namespaces|hooks|prune-wanted|standing)/;
const WORK: Record<string, () => Promise<Figure[]>> = {
  // These list the whole cluster, so they need it empty, and leave it so.
  'namespaces-10': () => withCleanup(() => manyNamespaces(10)),
  'namespaces-100': () => withCleanup(() => manyNamespaces(100)),
  // Their namespaces have to be gone before the scans.
  'standing-30': () => withCleanup(() => standingSteps(30)),
  'standing-300': () => withCleanup(() => standingSteps(300)),
  'hooks-helm3': () => hookShare(3),
  'hooks-helm4': () => hookShare(4),
  'prune-wanted-500': () => pruneByList(500),
  // Before the others, since they scan whatever is in the cluster. The second adds to the releases of the first.
  'scan-20': () => scanReleases(20, false),
  'scan-200': () => scanReleases(200, true),
  nothing: () => nothingToDo(false),
  'nothing-extra-ca': () => nothingToDo(true),
  // These three do little but wait, so the last runs beside the other two.
  'wait-end': endOfWait,
  'slow-link': overSlowLink,
  'kubectl-defaults': () => defaultsEnded(),
  'forecast-500': () => forecast(4, 500),
  'forecast-500-helm3': () => forecast(3, 500),
  'forecast-5000': () => forecast(4, 5000),
  'scale-500': () => scaleDown(500),
  'prune-500': () => prune(500),
  'actions-30': () => otherActions(30),
  'actions-300': () => otherActions(300),
  'prune-5000': () => prune(5000),
  'scale-5000': () => scaleDown(5000),
  'heaviest-5000': () => heaviest(5000),
  'orphans-10000': findOrphans,
  'beside-100mb': besideLargeObjects,
  'large-200': () => deleteLarge(200),
  'large-2000': () => deleteLarge(2000),
  'steps-20': () => manySteps(20),
  'steps-200': () => manySteps(200),
  'holds-10': () => manyHolds(10),
  'holds-100': () => manyHolds(100),
};

const results = new Map<string, Figure[]>();
const figure = (work: string, name = 'chartsweep') => results.get(work)?.find((it) => it.name === name);
const ms = (work: string, name?: string) => figure(work, name)?.ms ?? Number.NaN;
const mib = (work: string) => figure(work)?.mib ?? Number.NaN;
const worstMib = (work: string) => Math.max(...(results.get(work)?.map((it) => it.mib) ?? [Number.NaN]));
const sent = (work: string) => figure(work)?.sentKB ?? Number.NaN;
const read = (work: string) => figure(work)?.readKB ?? Number.NaN;
/** The idle upgrade is set against one kubectl hook, which is half of the time of two. */
const idleShare = (work: string) =>
  ms(work, 'chartsweep, chores done') / ((ms(work, 'kubectl hooks') + ms(work, 'no hook')) / 2);
const share = (work: string) => (ms(work) - ms(work, 'no hook')) / (ms(work, 'kubectl hooks') - ms(work, 'no hook'));
const watcherSeconds = (work: string) => (ms(work, 'chartsweep with a watcher') - ms(work)) / 1000;
const worstGrowth = (small: string, large: string) =>
  (results.get(large) ?? [{ name: 'chartsweep' }])
    .filter(({ name }) => !name.startsWith('kubectl'))
    .reduce((worst, { name }) => Math.max(worst, ms(large, name) / ms(small, name)), 0);

type Target = [name: string, measured: number, bound: 'at most' | 'at least', limit: number];

const targets = (): Target[] => [
  ['nothing to do / node -e 0', ms('nothing') / ms('nothing', 'node -e 0'), 'at most', 2.5],
  ['the same, with NODE_EXTRA_CA_CERTS', ms('nothing-extra-ca') / ms('nothing-extra-ca', 'node -e 0'), 'at most', 2.5],
  ['nothing to do / floor', ms('nothing') / ms('nothing', 'floor'), 'at most', 1.9],
  ['end of a wait, ms after kubectl wait', ms('wait-end') - ms('wait-end', 'kubectl wait'), 'at most', 100],
  ['scale down in 60 namespaces, round trips', ms('slow-link', 'scaleDown') / ROUND_TRIP_MS, 'at most', 30],
  ['restore in 60 namespaces, round trips', ms('slow-link', 'restore') / ROUND_TRIP_MS, 'at most', 30],
  ['nothing to do, MiB', mib('nothing'), 'at most', 80],
  ['prune 5,000, MiB', mib('prune-5000'), 'at most', 110],
  ['scale 5,000, MiB', mib('scale-5000'), 'at most', 110],
  ['forecast 5,000, MiB', mib('forecast-5000'), 'at most', 110],
  ['hold, restore and undo 5,000, MiB at worst', worstMib('heaviest-5000'), 'at most', 110],
  ['kubectl scale -l / scale 500', ms('kubectl-defaults', 'kubectl scale -l') / ms('scale-500'), 'at least', 30],
  ['kubectl delete -l / prune 500', ms('kubectl-defaults', 'kubectl delete -l') / ms('prune-500'), 'at least', 30],
  [
    'kubectl patch -f / scale 500',
    ms('scale-500', 'kubectl patch -f --subresource=scale') / ms('scale-500'),
    'at least',
    2,
  ],
  ['scale 500 / floor', ms('scale-500') / ms('scale-500', 'floor'), 'at most', 1.5],
  ...['prune-500', 'prune-wanted-500'].flatMap((work): Target[] => [
    [`kubectl delete --wait=false / ${work}`, ms(work, 'kubectl delete --wait=false') / ms(work), 'at least', 2],
    [`${work} / floor`, ms(work) / ms(work, 'floor'), 'at most', 1.5],
  ]),
  ['scale 5,000 / scale 500', ms('scale-5000') / ms('scale-500'), 'at most', 12],
  ['prune 5,000 / prune 500', ms('prune-5000') / ms('prune-500'), 'at most', 12],
  ...['forecast-500', 'forecast-500-helm3'].map(
    (work): Target => [`kubectl apply --dry-run / ${work}`, ms(work, DRY_APPLY) / ms(work), 'at least', 2],
  ),
  ['forecast 5,000 / forecast 500', ms('forecast-5000') / ms('forecast-500'), 'at most', 12],
  ['the other actions, 300 objects / 30, at worst', worstGrowth('actions-30', 'actions-300'), 'at most', 12],
  ['recreate and unstick, 300 objects / 30, at worst', worstGrowth('standing-30', 'standing-300'), 'at most', 12],
  ['10 orphans among 10,000, MiB', mib('orphans-10000'), 'at most', 128],
  ['a loop of helm and kubectl / scan of 200 releases', ms('scan-200', LOOP) / ms('scan-200'), 'at least', 30],
  ['scan of 200 releases / of 20', ms('scan-200') / ms('scan-20'), 'at most', 12],
  ['scan of 200 releases, MiB', mib('scan-200'), 'at most', 128],
  ['prune beside 100 MB / kubectl get', ms('beside-100mb') / ms('beside-100mb', 'kubectl get'), 'at most', 1],
  [
    'delete by release beside 100 MB / kubectl get',
    ms('beside-100mb', 'chartsweep, delete by release') / ms('beside-100mb', 'kubectl get'),
    'at most',
    1,
  ],
  ['by name beside 100 MB, ms', ms('beside-100mb', 'chartsweep, by name'), 'at most', 1000],
  ['by selector beside 100 MB, ms', ms('beside-100mb', 'chartsweep, by selector'), 'at most', 1000],
  ['nothing to do beside 100 MB, MiB', mib('beside-100mb'), 'at most', 96],
  ['delete 2,000 of 16 KB, MiB', mib('large-2000'), 'at most', 128],
  ['delete 2,000 / delete 200, time', ms('large-2000') / ms('large-200'), 'at most', 12],
  ['delete 2,000 / delete 200, bytes sent', sent('large-2000') / sent('large-200'), 'at most', 12],
  ['200 steps / 20 steps, time', ms('steps-200') / ms('steps-20'), 'at most', 12],
  ['200 steps / 20 steps, bytes sent', sent('steps-200') / sent('steps-20'), 'at most', 12],
  ['100 scaleDown steps / 10, time', ms('holds-100') / ms('holds-10'), 'at most', 12],
  ['100 scaleDown steps / 10, bytes read', read('holds-100') / read('holds-10'), 'at most', 12],
  ['100 namespaces / 10, time', ms('namespaces-100') / ms('namespaces-10'), 'at most', 12],
  ['upgrade with its chores done / with a kubectl hook, Helm 3', idleShare('hooks-helm3'), 'at most', 0.25],
  ['upgrade with its chores done / with a kubectl hook, Helm 4', idleShare('hooks-helm4'), 'at most', 0.25],
  ["hooks' share / kubectl hooks', Helm 3", share('hooks-helm3'), 'at most', 1.2],
  ["hooks' share / kubectl hooks', Helm 4", share('hooks-helm4'), 'at most', 1.2],
  ['seconds that the watcher adds, Helm 3', watcherSeconds('hooks-helm3'), 'at most', 2],
  ['seconds that the watcher adds, Helm 4', watcherSeconds('hooks-helm4'), 'at most', 2],
];

async function bench(chosen: string[]): Promise<void> {
  console.log(`${cpus().length} x ${cpus()[0]?.model}, Node ${process.versions.node}, Kubernetes ${cluster.version}`);
  const firstToWait = chosen.find((work) => ['wait-end', 'slow-link', 'kubectl-defaults'].includes(work));
  for (const work of chosen) {
    if (!isShared && !WITH_CONTROLLERS.test(work)) await pauseControllers();
    if (work === firstToWait && chosen.includes('kubectl-defaults')) defaultsEnded = await kubectlDefaults(500);
    profiling.work = work;
    const began = performance.now();
    const figures = await WORK[work]();
    results.set(work, figures);
    const title = `${work.toUpperCase()} (${Math.round((performance.now() - began) / 1000)} s)`;
    const rows = figures.map((it) => [
      it.name,
      it.ms.toFixed(0),
      it.cpuMs?.toFixed(0) ?? '-',
      `${it.runs}`,
      `${it.requests ?? '-'}`,
      it.sentKB?.toFixed(0) ?? '-',
      it.readKB?.toFixed(0) ?? '-',
      it.mib?.toFixed(0) ?? '-',
    ]);
    console.log(
      `\n${table([title, 'MEDIAN MS', 'CPU MS', 'RUNS', 'REQUESTS', 'KB SENT', 'KB READ', 'PEAK MIB'], rows)}`,
    );
  }
  const rows = targets()
    .filter(([, value]) => !Number.isNaN(value))
    .map(([name, value, bound, limit]) => [
      name,
      value.toFixed(2),
      `${bound} ${limit}`,
      (bound === 'at most' ? value <= limit : value >= limit) ? 'met' : 'MISSED',
    ]);
  console.log(`\n${table(['FIGURE', 'MEASURED', 'TARGET', 'RESULT'], rows)}`);
}

const unknown = positionals.find((work) => !(work in WORK));
if (unknown) throw new Error(`"${unknown}" is not one of: ${Object.keys(WORK).join(', ')}`);
await debianPackages(['time']);
const stop = await startCluster();
try {
  const isChosen = (work: string) =>
    positionals.length > 0 ? positionals.includes(work) : !(values.quick && work === 'kubectl-defaults');
  await withCleanup(() => bench(Object.keys(WORK).filter(isChosen)));
} finally {
  if (!isShared) await resumeControllers();
  await stop();
}
