import fc from 'fast-check';
import pino from 'pino';
import { expect, test } from 'vitest';
import { confined } from '../../src/commands/confirm/review.ts';
import { restoreRun } from '../../src/commands/restore.ts';
import { undoRun } from '../../src/commands/undo/index.ts';
import { performRun } from '../../src/engine/run.ts';
import { createApi } from '../../src/kube/api.ts';
import { createServer } from '../../src/kube/client.ts';
import type { HttpRequest, Transport } from '../../src/kube/http.ts';
import { loadHistory } from '../../src/state/history.ts';
import { holdStoreReader } from '../../src/state/holds.ts';
import { interleave } from '../support/interleaving.ts';
import { modelDeployment } from '../support/model-deployment.ts';
import { modelServer, runOver } from '../support/model-server.ts';

const COUNT = 3;
const WEB = { resources: ['deployments.apps'], names: ['web'] };
const HOLDING = [{ scaleDown: { ...WEB, strict: false } }, { restore: { wait: false } }];
const log = pino({ level: 'silent' });
const stop = new AbortController().signal;

function runtimeOver(transport: Transport) {
  const server = createServer(createApi(transport, log));
  return { server: () => server, log, stop, dryRun: false, inPod: false, namespace: 'ns' };
}

const runsOver = async (transport: Transport) =>
  (await loadHistory(runtimeOver(transport).server().client(stop), 'ns')).content.runs;

/** As the command runs it, with nothing confirmed. */
async function command(transport: Transport, jobFor) {
  const runtime = runtimeOver(transport);
  return performRun(confined(await jobFor(runtime), runtime, []), runtime);
}

const undo = (transport: Transport, run: string) => command(transport, (it) => undoRun(it, run, { wait: false }));
const restoreAll = (transport: Transport) => command(transport, (it) => restoreRun(it, { wait: false }));

/** One run, and after how many of its writes to `counting` it is killed. `age` picks the run that an undo reverses. */
const actOf = (...kinds: string[]) =>
  fc.record({
    what: fc.constantFrom(...kinds),
    age: fc.constantFrom(0, 0, 0, 1, 2),
    killedAfter: fc.constantFrom(undefined, undefined, 1, 1, 2, 3),
    counting: fc.constantFrom('/deployments', '/deployments', '/chartsweep-'),
  });
const anyAct = actOf('scaleDown', 'scaleDown', 'restore', 'delete', 'undo', 'undo');

/** In a round, the actors act at the same time. Most scripts begin with a deletion, so that there is one to undo. */
const round = fc.array(fc.array(anyAct, { minLength: 1, maxLength: 3 }), { minLength: 2, maxLength: 3 });
const opening = fc.oneof(
  fc.constant([]),
  fc.tuple(actOf('scaleDown'), actOf('delete')),
  fc.tuple(actOf('delete'), actOf('undo')),
);
const scripts = fc.tuple(fc.tuple(opening), round);
const choices = fc.infiniteStream(fc.tuple(fc.nat(5), fc.constantFrom(1, 1, 2, 3, 8, 30)));

test('no interleaving of scaleDown, restore, delete and undo, with kills, loses an object or a count', async () => {
  const seen = { kills: 0, conflicts: 0, deletedAtZero: 0, reCreated: 0, stoppedBeforeHandBack: 0 };
  const property = fc.asyncProperty(scripts, choices, fc.boolean(), async (rounds, order, oldestFirst) => {
    const [model, web] = [modelServer(), modelDeployment('ns', 'web', COUNT)];
    const trace: string[] = [];
    const plain: Transport = async (request) => (request.path.includes('/deployments') ? web : model).handle(request);

    function note({ method, path }: HttpRequest, status: number, before): void {
      if (!path.includes('/deployments')) return;
      if (status === 409) seen.conflicts++;
      if (method === 'DELETE' && status === 200 && before.spec.replicas === 0) seen.deletedAtZero++;
      if (status === 201) seen.reCreated++;
      const live = web.live();
      if (live?.spec.replicas === 0 && JSON.stringify(live).includes('chartsweep-undo')) seen.stoppedBeforeHandBack++;
    }

    async function perform(name: string, { what, age, killedAfter, counting }, turn: () => Promise<void>) {
      let [writes, dead] = [0, false];
      let kill = () => {};
      const killed = new Promise<void>((resolve) => {
        kill = resolve;
      });
      const transport: Transport = async (request, signal) => {
        if (!/chartsweep-|deployments/.test(request.path)) return plain(request, signal);
        if (!dead) await turn();
        if (dead) return new Promise(() => {});
        const before = web.live();
        const response = await plain(request, signal);
        note(request, response.status, before);
        trace.push(`${name} ${what}: ${request.method} ${request.path.split('/ns/')[1]} ${response.status}`);
        if (request.method === 'GET' || !request.path.includes(counting) || ++writes !== killedAfter) return response;
        trace.push(`${name} is killed`);
        seen.kills++;
        dead = true;
        kill();
        return new Promise(() => {});
      };
      await turn();
      const earlier = (await runsOver(plain)).filter(({ plan }) => age > 1 || plan === 'deleting').at(-1 - (age % 2));
      const plan = what === 'delete' ? { name: 'deleting', steps: [{ delete: WEB }] } : { name, steps: HOLDING };
      const event = what === 'restore' ? 'post-upgrade' : 'pre-upgrade';
      const invocation = { namespace: 'ns', event: what === 'delete' ? undefined : event };
      if (what !== 'undo') await Promise.race([killed, runOver(transport, plan, invocation)]);
      else if (earlier) await Promise.race([killed, undo(transport, earlier.run)]);
    }

    for (const actors of rounds)
      await interleave(
        order,
        actors.map((acts, index) => async (turn) => {
          for (const each of acts) await perform(`actor-${index}`, each, turn);
        }),
      );

    // What the manual tells an administrator to do, in either order of the runs.
    async function undoAll() {
      const deletions = (await runsOver(plain)).filter(({ plan }) => plan === 'deleting');
      const reports = [];
      // A run that saved nothing may drop out of the history meanwhile.
      for (const { run } of oldestFirst ? deletions : deletions.toReversed())
        if ((await runsOver(plain)).some((it) => it.run === run)) reports.push(await undo(plain, run));
      return reports;
    }
    // This may fail while the workload is held, and then says to come back after the restore.
    await undoAll();
    const reports = [await restoreAll(plain), ...(await undoAll())];
    const stores = await holdStoreReader(runtimeOver(plain).server().client(stop)).read('ns');
    expect(
      {
        troubles: reports.flatMap(({ steps }) => steps.flatMap(({ message }) => message ?? [])),
        count: web.live()?.spec.replicas,
        holds: stores.flatMap(({ content }) => content.holds),
      },
      trace.join('\n'),
    ).toEqual({ troubles: [], count: COUNT, holds: [] });
  });

  // Set SEED and RUNS for a longer search.
  await fc.assert(property, {
    seed: Number(process.env.SEED ?? 20270102),
    numRuns: Number(process.env.RUNS ?? 150),
    endOnFailure: true,
  });
  for (const [what, count] of Object.entries(seen)) expect(count, what).toBeGreaterThan(0);
});
