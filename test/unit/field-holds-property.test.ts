import fc from 'fast-check';
import { expect, test } from 'vitest';
import type { HttpRequest, Transport } from '../../src/kube/http.ts';
import { interleave } from '../support/interleaving.ts';
import { modelServer, runOver } from '../support/model-server.ts';

const BEFORE = { both: 'on', a: 'on' };
/** They share one field. Each also has its own, and b's is absent at first. */
const SETS = { a: { '/data/both': 'off', '/data/a': 'off' }, b: { '/data/both': 'off', '/data/b': 'off' } };
type Holder = keyof typeof SETS;

const planOf = (name: Holder) => ({
  name,
  steps: [{ hold: { resources: ['configmaps'], names: ['settings'], set: SETS[name] } }, { restore: {} }],
});

const act = fc.record({
  event: fc.constantFrom('pre-upgrade' as const, 'post-upgrade' as const),
  killedAfter: fc.option(fc.integer({ min: 1, max: 4 }), { nil: undefined, freq: 2 }),
});
const script = fc.array(act, { minLength: 1, maxLength: 4 });

test('no interleaving of two holders of fields, with a stop after any write, loses a value or breaks a hold', async () => {
  const seen = { kills: 0, conflicts: 0, handovers: 0 };
  const property = fc.asyncProperty(
    script,
    script,
    fc.infiniteStream(fc.tuple(fc.nat(1), fc.constantFrom(1, 1, 2, 6))),
    async (a, b, choices) => {
      const model = modelServer();
      model.put('configmaps', { metadata: { namespace: 'ns', name: 'settings' }, data: BEFORE });
      const data = () => model.objects.get('configmaps/settings')?.data ?? {};
      const relying = new Set<Holder>();
      const violations: string[] = [];

      /** The model replaces `data` whole, so the merge is made here. */
      function handle(request: HttpRequest) {
        if (request.method !== 'PATCH' || !request.path.includes('/settings')) return model.handle(request);
        const sent = JSON.parse(request.body ?? '');
        const merged = Object.entries({ ...data(), ...sent.data }).filter(([, value]) => value !== null);
        return model.handle({ ...request, body: JSON.stringify({ ...sent, data: Object.fromEntries(merged) }) });
      }

      async function perform(name: Holder, { event, killedAfter }: (typeof a)[number], turn: () => Promise<void>) {
        relying.delete(name);
        let writes = 0;
        let kill = () => {};
        const killed = new Promise<undefined>((resolve) => {
          kill = () => resolve(undefined);
        });
        const transport: Transport = async (request) => {
          if (!/-holds|settings/.test(request.path)) return handle(request);
          await turn();
          const response = handle(request);
          if (response.status === 409) seen.conflicts++;
          if (event === 'pre-upgrade' && request.body?.includes('"both":"on"')) seen.handovers++;
          for (const it of relying)
            if (data().both !== 'off' || data()[it] !== 'off') violations.push(`${it}'s hold is broken`);
          if (request.method === 'GET' || ++writes !== killedAfter) return response;
          seen.kills++;
          kill();
          return new Promise(() => {});
        };
        const report = await Promise.race([killed, runOver(transport, planOf(name), { namespace: 'ns', event })]);
        if (report && report.status !== 'succeeded') violations.push(JSON.stringify(report.steps));
        if (report && event === 'pre-upgrade') relying.add(name);
      }

      const holders = Object.entries({ a, b }) as [Holder, typeof a][];
      await interleave(
        choices,
        holders.map(([name, acts]) => async (turn) => {
          for (const each of acts) await perform(name, each, turn);
        }),
      );
      for (const [name] of holders)
        await runOver(async (request) => handle(request), planOf(name), { namespace: 'ns', event: 'post-upgrade' });
      expect(violations).toEqual([]);
      expect([data(), model.objects.get('secrets/chartsweep-field-holds')]).toEqual([BEFORE, undefined]);
    },
  );

  await fc.assert(property, { seed: 20261225, numRuns: 200 });
  for (const [what, count] of Object.entries(seen)) expect(count, what).toBeGreaterThan(0);
});
