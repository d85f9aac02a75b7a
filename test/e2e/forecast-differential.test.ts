// The forecast against real Helm. `npm run test:forecast` is the long form: every case under every deployer, and more seeds.
import { afterAll, expect } from 'vitest';
import { cluster, test } from '../support/index.ts';
import { auditedWrites } from '../support/oracle/audit.ts';
import { CASES, POLICY_CASES } from '../support/oracle/cases.ts';
import { randomUpgrades } from '../support/oracle/random.ts';
import { DEPLOYERS, type Deployer, oracleRelease, PREFIX } from '../support/oracle/release.ts';

const isLong = process.env.CHARTSWEEP_TEST_LONG === 'true';
const FIRST_SEED = Number(process.env.CHARTSWEEP_TEST_SEED ?? 1);
const SEEDS = isLong ? 24 : 3;
const UPGRADES_PER_SEED = isLong ? 10 : 6;

const deployers = Object.keys(DEPLOYERS) as Deployer[];
const hasPolicies = Number(cluster.version.split('.')[1]) >= 30;

const trials = [...CASES, ...(hasPolicies ? POLICY_CASES : [])].flatMap(([title, outcome, scene], index) => {
  const outcomes = typeof outcome === 'string' ? deployers.map((it) => [it, outcome]) : Object.entries(outcome);
  const all = outcomes.map(([deployer, expected]) => ({ title, scene, deployer, expected }));
  // In the quick form the deployers take turns.
  return isLong ? all : [all[index % all.length]];
});

for (const { title, scene, deployer, expected } of trials) {
  test(`${deployer}, ${title}: ${expected}`, async () => {
    const shop = await oracleRelease(deployer);
    const chart = await scene(shop);
    const { failures, found, agreement, context } = await shop.compare(
      Array.isArray(chart) ? { templates: chart } : chart,
    );
    expect(failures[0]?.reasons ?? ['passes'], `Helm does not do what the case is about.${context}`).toContain(
      expected,
    );
    expect(found, context).toEqual(agreement);
  });
}

for (let seed = FIRST_SEED; seed < FIRST_SEED + SEEDS; seed++) {
  const deployer = deployers[seed % deployers.length];
  test(`${deployer}, random upgrades from seed ${seed}`, async () => {
    const shop = await oracleRelease(deployer);
    for await (const { found, agreement, context } of randomUpgrades(shop, seed, UPGRADES_PER_SEED)) {
      expect(found, context).toEqual(agreement);
    }
  });
}

afterAll(() => {
  if (cluster.provider === 'local') expect(auditedWrites(cluster.dir, `${PREFIX}-`).real).toEqual([]);
});
