import { setImmediate as nextTurn } from 'node:timers/promises';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import type { Transport } from '../../src/kube/http.ts';
import { modelServer, runOver } from '../support/model-server.ts';

const COUNT = 3;
const STEPS = [{ scaleDown: { resources: ['deployments.apps'], names: ['shared'] } }, { restore: { wait: false } }];

/** One run of a holder: down or up, and after how many of its writes to the hold or the workload it is killed. */
const act = fc.record({
  event: fc.constantFrom('pre-upgrade' as const, 'post-upgrade' as const),
  killedAfter: fc.option(fc.integer({ min: 1, max: 4 }), { nil: undefined, freq: 2 }),
});
const script = fc.array(act, { minLength: 1, maxLength: 4 });

test('no interleaving of two holders, with a stop after any write, loses a count or breaks a hold', async () => {
  const seen = { kills: 0, conflicts: 0, handovers: 0 };
  const property = fc.asyncProperty(script, script, fc.infiniteStream(fc.boolean()), async (first, second, coin) => {
    const model = modelServer();
    model.put('deployments', { metadata: { namespace: 'ns', name: 'shared' }, spec: { replicas: COUNT } });
    const replicas = () => model.objects.get('deployments/shared')?.spec?.replicas;
    const recorded = () =>
      JSON.parse(model.objects.get('configmaps/chartsweep-holds')?.data?.['state.json'] ?? '{}').holds?.[0]?.replicas;
    /** Holders that were told that the workload is down, and have not begun anything since. */
    const relying = new Set<string>();
    const waiting = new Map<string, () => void>();
    const active = new Set(['a', 'b']);
    const violations: string[] = [];

    async function perform(name: string, { event, killedAfter }: (typeof first)[number]) {
      relying.delete(name);
      let writes = 0;
      let kill = () => {};
      const killed = new Promise<undefined>((resolve) => {
        kill = () => resolve(undefined);
      });
      const transport: Transport = async (request) => {
        if (!/chartsweep-holds|deployments/.test(request.path)) return model.handle(request);
        await new Promise<void>((resolve) => waiting.set(name, resolve));
        const response = model.handle(request);
        if (response.status === 409) seen.conflicts++;
        if (event === 'pre-upgrade' && request.body?.includes(`"spec":{"replicas":${COUNT}}`)) seen.handovers++;
        if (replicas() !== COUNT && recorded() !== COUNT) violations.push('the count is lost');
        if (relying.size > 0 && replicas() !== 0) violations.push(`it is up while ${[...relying]} holds it`);
        if (request.method === 'GET' || ++writes !== killedAfter) return response;
        seen.kills++;
        kill();
        return new Promise(() => {});
      };
      const report = await Promise.race([
        killed,
        runOver(transport, { name, steps: STEPS }, { namespace: 'ns', event }),
      ]);
      if (report && report.status !== 'succeeded')
        violations.push(`${name} ${report.status}: ${report.steps[0]?.message}`);
      if (report?.status === 'succeeded' && event === 'pre-upgrade') relying.add(name);
    }

    async function holder(name: string, acts: typeof first) {
      for (const each of acts) await perform(name, each);
      // It keeps what it holds for as long as the other has anything left to do.
      active.delete(name);
    }

    const holders = Promise.all([holder('a', first), holder('b', second)]);
    while (active.size > 0) {
      // The coin decides only once every holder has a request ready, so a seed gives one order.
      await nextTurn();
      if (waiting.size < active.size || waiting.size === 0) continue;
      const name = [...waiting.keys()].sort().at(coin.next().value ? 0 : -1) as string;
      waiting.get(name)?.();
      waiting.delete(name);
    }
    await holders;

    for (const name of ['a', 'b']) {
      await runOver(
        async (request) => model.handle(request),
        { name, steps: STEPS },
        { namespace: 'ns', event: 'post-upgrade' },
      );
    }
    expect(violations).toEqual([]);
    expect([replicas(), recorded()]).toEqual([COUNT, undefined]);
  });

  await fc.assert(property, { seed: 20261225, numRuns: 500 });
  for (const count of Object.values(seen)) expect(count).toBeGreaterThan(0);
});
