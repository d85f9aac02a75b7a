import { test as base } from 'vitest';
import { cluster } from './cluster/facts.ts';
import { podsAreWanted } from './cluster/provider.ts';
import { namespace } from './namespaces.ts';

/** Adds the fixture `ns`: a fresh namespace that enforces Pod Security `restricted`. */
export const test = base.extend<{ ns: string }>({
  // biome-ignore lint/correctness/noEmptyPattern: vitest reads a fixture's dependencies from this pattern
  ns: async ({}, use) => use(await namespace({ restricted: true })),
});

const noPods = !podsAreWanted() || (Boolean(process.env.CHARTSWEEP_TEST_CLUSTER) && !cluster.hasPods);

/** For tests that need running pods. The quick tier skips them, and so does a cluster without a node. */
export const podTest = (noPods ? test.skip : test) as typeof test;
