import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import type { images, Site, Started } from './provider.ts';
import type { ProviderName } from './select.ts';

export interface Facts extends Site, Started {
  provider: ProviderName;
  /** The administrator's, with a token. It works from the host. */
  kubeconfig: string;
  images: typeof images;
  supervisorPid: number;
}

export const factsFile = (dir: string) => join(dir, 'cluster.json');

export function readFacts(dir: string): Facts {
  if (!existsSync(factsFile(dir))) {
    throw new Error(`No test cluster is in ${dir}. Run "npm run cluster -- up", or unset CHARTSWEEP_TEST_CLUSTER.`);
  }
  return JSON.parse(readFileSync(factsFile(dir), 'utf8'));
}

let attached: Facts | undefined;

function current(): Facts {
  const dir = process.env.CHARTSWEEP_TEST_CLUSTER;
  if (!dir)
    throw new Error('No test cluster: put this test under test/cluster or test/e2e, or call startCluster() first.');
  if (attached?.dir !== dir) attached = readFacts(dir);
  return attached;
}

/** The cluster that CHARTSWEEP_TEST_CLUSTER names. It is read on use, so it can be imported before one exists. */
export const cluster = new Proxy({} as Readonly<Facts>, { get: (_, key) => current()[key as keyof Facts] });
