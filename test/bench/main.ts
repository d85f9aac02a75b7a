// npm run bench -- [--quick] [WORK...]: measures the built program side by side with kubectl and a bare-request floor.
import { cpus } from 'node:os';
import { parseArgs } from 'node:util';
import { table } from '../../src/commands/common/report.ts';
import { withCleanup } from '../support/cleanup.ts';
import { cluster } from '../support/cluster/facts.ts';
import { pauseControllers, resumeControllers, startCluster } from '../support/cluster/lifecycle.ts';
import { debianPackages } from '../support/cluster/tools.ts';
import { findOrphans, nothingToDo, prune, scaleDown } from './commands.ts';
import { besideLargeObjects, deleteLarge, manySteps } from './growth.ts';
import { hookShare } from './hooks.ts';
import { endOfWait, overSlowLink, ROUND_TRIP_MS } from './latency.ts';
import type { Figure } from './measure.ts';
import { LOOP, scanReleases } from './scan.ts';

const { values, positionals } = parseArgs({ options: { quick: { type: 'boolean' } }, allowPositionals: true });
const settings = { quick: values.quick ?? false };

/** Others may be using a cluster that is already up, so its controllers are left running. */
const isShared = Boolean(process.env.CHARTSWEEP_TEST_CLUSTER);

// The hooks come first, while the controllers run and the cluster is still empty.
const WORK: Record<string, () => Promise<Figure[]>> = {
  'hooks-helm3': () => hookShare(3),
  'hooks-helm4': () => hookShare(4),
  // Before the others, since it scans whatever is in the cluster.
  'scan-200': () => scanReleases(200),
  nothing: () => nothingToDo(false),
  'nothing-extra-ca': () => nothingToDo(true),
  'wait-end': endOfWait,
  'slow-link': overSlowLink,
  'scale-500': () => scaleDown(500, settings),
  'prune-500': () => prune(500, settings),
  'prune-5000': () => prune(5000, settings),
  'scale-5000': () => scaleDown(5000, settings),
  'orphans-10000': findOrphans,
  'beside-100mb': besideLargeObjects,
  'large-200': () => deleteLarge(200),
  'large-2000': () => deleteLarge(2000),
  'steps-20': () => manySteps(20),
  'steps-200': () => manySteps(200),
};

const results = new Map<string, Figure[]>();
const figure = (work: string, name = 'chartsweep') => results.get(work)?.find((it) => it.name === name);
const ms = (work: string, name?: string) => figure(work, name)?.ms ?? Number.NaN;
const mib = (work: string) => figure(work)?.mib ?? Number.NaN;
const sent = (work: string) => figure(work)?.sentKB ?? Number.NaN;
const share = (work: string) => (ms(work) - ms(work, 'no hook')) / (ms(work, 'kubectl hooks') - ms(work, 'no hook'));
const watcherSeconds = (work: string) => (ms(work, 'chartsweep with a watcher') - ms(work)) / 1000;

const targets = (): [string, number, 'at most' | 'at least', number][] => [
  ['nothing to do / node -e 0', ms('nothing') / ms('nothing', 'node -e 0'), 'at most', 2.5],
  ['the same, with NODE_EXTRA_CA_CERTS', ms('nothing-extra-ca') / ms('nothing-extra-ca', 'node -e 0'), 'at most', 2.5],
  ['nothing to do / floor', ms('nothing') / ms('nothing', 'floor'), 'at most', 1.9],
  ['end of a wait, ms after kubectl wait', ms('wait-end') - ms('wait-end', 'kubectl wait'), 'at most', 100],
  ['scale down in 60 namespaces, round trips', ms('slow-link', 'scaleDown') / ROUND_TRIP_MS, 'at most', 30],
  ['restore in 60 namespaces, round trips', ms('slow-link', 'restore') / ROUND_TRIP_MS, 'at most', 30],
  ['prune 5,000, MiB', mib('prune-5000'), 'at most', 96],
  ['nothing to do, MiB', mib('nothing'), 'at most', 80],
  ['kubectl scale -l / scale 500', ms('scale-500', 'kubectl scale -l') / ms('scale-500'), 'at least', 30],
  ['scale 500 / floor', ms('scale-500') / ms('scale-500', 'floor'), 'at most', 1.3],
  ['kubectl delete -l / prune 500', ms('prune-500', 'kubectl delete -l') / ms('prune-500'), 'at least', 30],
  [
    'prune 500 / kubectl delete --wait=false',
    ms('prune-500') / ms('prune-500', 'kubectl delete --wait=false'),
    'at most',
    0.6,
  ],
  ['scale 5,000 / scale 500', ms('scale-5000') / ms('scale-500'), 'at most', 12],
  ['prune 5,000 / prune 500', ms('prune-5000') / ms('prune-500'), 'at most', 12],
  ['10 orphans among 10,000, MiB', mib('orphans-10000'), 'at most', 128],
  ['a loop of helm and kubectl / scan of 200 releases', ms('scan-200', LOOP) / ms('scan-200'), 'at least', 10],
  ['scan of 200 releases, MiB', mib('scan-200'), 'at most', 128],
  ['nothing to do beside 100 MB, MiB', mib('beside-100mb'), 'at most', 96],
  ['delete 2,000 of 16 KB, MiB', mib('large-2000'), 'at most', 128],
  ['delete 2,000 / delete 200, time', ms('large-2000') / ms('large-200'), 'at most', 12],
  ['delete 2,000 / delete 200, bytes sent', sent('large-2000') / sent('large-200'), 'at most', 12],
  ['200 steps / 20 steps, time', ms('steps-200') / ms('steps-20'), 'at most', 12],
  ['200 steps / 20 steps, bytes sent', sent('steps-200') / sent('steps-20'), 'at most', 12],
  ["hooks' share / kubectl hooks', Helm 3", share('hooks-helm3'), 'at most', 1.2],
  ["hooks' share / kubectl hooks', Helm 4", share('hooks-helm4'), 'at most', 1.2],
  ['seconds that the watcher adds, Helm 3', watcherSeconds('hooks-helm3'), 'at most', 2],
  ['seconds that the watcher adds, Helm 4', watcherSeconds('hooks-helm4'), 'at most', 2],
];

async function bench(chosen: string[]): Promise<void> {
  console.log(`${cpus().length} x ${cpus()[0]?.model}, Node ${process.versions.node}, Kubernetes ${cluster.version}`);
  for (const work of chosen) {
    if (!isShared && !work.startsWith('hooks')) await pauseControllers();
    const figures = await WORK[work]();
    results.set(work, figures);
    const rows = figures.map((it) => [
      it.name,
      it.ms.toFixed(0),
      `${it.runs}`,
      `${it.requests ?? '-'}`,
      it.sentKB?.toFixed(0) ?? '-',
      it.mib?.toFixed(0) ?? '-',
    ]);
    console.log(`\n${table([work.toUpperCase(), 'MEDIAN MS', 'RUNS', 'REQUESTS', 'KB SENT', 'PEAK MIB'], rows)}`);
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
  await withCleanup(() =>
    bench(Object.keys(WORK).filter((work) => positionals.length === 0 || positionals.includes(work))),
  );
} finally {
  if (!isShared) await resumeControllers();
  await stop();
}
