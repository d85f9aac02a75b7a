import type { TestProject } from 'vitest/node';
import { cluster } from './cluster/facts.ts';
import { startCluster } from './cluster/lifecycle.ts';
import { whyNoPods } from './cluster/local.ts';
import { podsAreWanted } from './cluster/provider.ts';

function reportLeftOut({ vitest, name }: TestProject): void {
  const skipped = vitest.state
    .getTestModules()
    .filter((module) => module.project.name === name)
    .flatMap((module) => [...module.children.allTests('skipped')]);
  console.error(`Only the control plane ran, because ${whyNoPods() ?? 'the cluster has no node'}. Left out:`);
  for (const test of skipped) console.error(`  ${test.module.relativeModuleId}: ${test.fullName}`);
}

// The workers, and the set-up of a second project, learn of the cluster from CHARTSWEEP_TEST_CLUSTER.
export default async function setup(project: TestProject) {
  if (!process.env.CHARTSWEEP_TEST_CLUSTER) process.env.CHARTSWEEP_TEST_THROWAWAY = 'true';
  const stop = await startCluster();
  const lacksPods = !cluster.hasPods && podsAreWanted();
  if (lacksPods && process.env.CI === 'true') throw new Error('CI must run every test, but this cluster has no node.');
  return async () => {
    if (lacksPods) reportLeftOut(project);
    await stop();
  };
}
