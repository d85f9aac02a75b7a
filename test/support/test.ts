import { test as base } from 'vitest';
import { cluster } from './cluster/facts.ts';
import { namespace } from './namespaces.ts';

/** Adds the fixture `ns`: a fresh namespace that enforces Pod Security `restricted`. */
export const test = base.extend<{ ns: string }>({
  // biome-ignore lint/correctness/noEmptyPattern: vitest reads a fixture's dependencies from this pattern
  ns: async ({}, use) => use(await namespace({ restricted: true })),
});

const noPods = Boolean(process.env.CHARTSWEEP_TEST_CLUSTER) && !cluster.hasPods;

/** For tests that need running pods. They are skipped on a cluster without a node, which CI refuses. */
export const podTest = (noPods ? test.skip : test) as typeof test;
