// However an upgrade ends, a plain `restore` brings back what was stopped. Helm and the watcher's pod are real.
import { expect } from 'vitest';
import { app, HELM_MAJORS, holdsRecord, idle, withoutReplicas } from '../support/app.ts';
import {
  api,
  chartsweep,
  deployment,
  eventually,
  kubectl,
  namespace,
  parentChart,
  podTest,
  replicasOf,
} from '../support/index.ts';
import { rightsGone } from '../support/jobs.ts';
import { configMap, historyOf } from '../support/state.ts';
import { migration, reaches, recordOf, rejected, startHelm, watchersGone } from '../support/watcher.ts';

const LONG = 900_000;

/** A release that does not use chartsweep yet, with a writer of its own, and a shared workload in another namespace. */
async function scene(
  major: 3 | 4,
  ns: string,
  annotate: (text: string) => unknown,
  { first = [] as object[], env = {} } = {},
) {
  const sharedNs = await namespace();
  const shared = await api.create(idle('ollama', { ns: sharedNs, replicas: 3 }));
  const writer = withoutReplicas(idle('api', { ns }));
  const steps = [
    { scaleDown: { names: ['api'] } },
    { scaleDown: { namespace: sharedNs, names: ['ollama'] } },
    { restore: { wait: false } },
  ];
  const shop = app(major, ns, 'shop', env);
  await shop.deploy([writer, configMap(undefined, 'settings'), ...first]);
  const chart = (...templates: object[]) =>
    parentChart({
      templates: [writer, configMap(undefined, 'settings'), ...templates],
      values: { chartsweep: { steps } },
    });
  const generation = async () => (await api.get(shared))?.metadata.generation ?? 0;
  return {
    shop,
    shared,
    chart,
    /** Gives Helm's error. */
    fail: async (templates: object[], ...args: string[]) =>
      (await shop.deploy([writer, ...templates], { steps, args, allowFailure: true })).stderr,

    /** `act` stops the workload, and returns when the release has come to rest. `writers` is the own count afterwards. */
    async ending(name: string, act: () => Promise<unknown>, writers?: number) {
      const before = await generation();
      await act();
      const atRest = performance.now();
      await reaches(shared, 3);
      const ms = Math.round(performance.now() - atRest);
      await annotate(`Helm ${major}, ${name}: back after ${ms} ms`);
      expect(ms, name).toBeLessThan(30_000);
      expect(await generation(), name).toBeGreaterThan(before);
      await watchersGone(ns);
      expect([await replicasOf(shared), await holdsRecord(sharedNs)], name).toEqual([3, undefined]);
      expect(await replicasOf(writer), name).toBe(writers);
      await rightsGone(ns);
    },

    /** Starts an upgrade, and waits until its migration has begun. */
    async untilMigration(job: ReturnType<typeof migration>, ...args: string[]) {
      const live = { ...job, metadata: { namespace: ns, name: 'migration' } };
      const earlier = (await api.get(live))?.metadata.uid;
      const helm = await startHelm(major, ['upgrade', 'shop', chart(job), '-n', ns, ...args]);
      await eventually(async () => ![undefined, earlier].includes((await api.get(live))?.metadata.uid), {
        timeout: 200_000,
      });
      expect(await replicasOf(shared)).toBe(0);
      return { ...helm, job: live };
    },
  };
}

const watcherSays = (ns: string, revision: number, text: string) =>
  eventually(
    async () => {
      const selector = `chartsweep/job=shop-chartsweep-watcher-${revision}`;
      expect((await kubectl(['logs', '-n', ns, '-l', selector])).stdout).toContain(text);
    },
    { interval: 1000 },
  );

for (const major of HELM_MAJORS) {
  const after = (endings: string) => `under Helm ${major} the workloads come back after ${endings}`;
  const atomic = major === 3 ? '--atomic' : '--rollback-on-failure';

  podTest(
    after('a rollback of the upgrade that adds chartsweep, a failed apply, a failed rollback and a failed hook'),
    async ({ ns, annotate }) => {
      const { shop, fail, ending } = await scene(major, ns, annotate);
      const rolledBack = async () => {
        const error = await fail([configMap(undefined, 'settings'), migration('exit 1')], atomic);
        expect([error, await shop.status()]).toEqual([expect.stringContaining('has been rolled back'), 'deployed']);
      };
      await ending('a rollback on first adoption', rolledBack, 1);
      await ending('a failed apply', async () => expect(await fail([rejected()])).toContain('Not_Valid'), 1);
      const frozen = { ...configMap(undefined, 'settings', {}, { key: 'new' }), immutable: true };
      const notRolledBack = async () =>
        expect(await fail([frozen, rejected('post-upgrade')], atomic)).toMatch(/while rolling back.*immutable/s);
      await ending('a failed rollback', notRolledBack, 1);
      // Under Helm 4 nothing is left of the Job.
      const job = migration('exit 1', 'pre-upgrade', major === 4 ? 'before-hook-creation,hook-failed' : undefined);
      await ending('a failed hook', async () => expect(await fail([job])).toContain('pre-upgrade hooks failed'), 0);
      const { runs } = await historyOf(ns);
      expect(runs.filter(({ event }) => event === 'failure').map(({ status }) => status)).toEqual(
        Array(4).fill('succeeded'),
      );
      const { stdout } = await chartsweep(['history', `${runs.at(-1)?.run}`, '-n', ns]);
      expect(stdout).toMatch(/Job migration.*chartsweep restore/s);
    },
    LONG,
  );

  podTest(
    after('a failed rollback hook, a timeout of --wait, a retry under --history-max 1, and an uninstall'),
    async ({ ns, annotate }) => {
      const [driver, kind] = major === 3 ? ['configmap', 'ConfigMap'] : ['secret', 'Secret'];
      const options = { first: [migration('exit 1', 'pre-rollback')], env: { HELM_DRIVER: driver } };
      const { shop, shared, fail, ending } = await scene(major, ns, annotate, options);
      const stuck = async () => {
        expect(await fail([rejected('pre-upgrade')], atomic)).toContain('while rolling back');
        expect(await shop.status()).toBe('pending-rollback');
      };
      await ending('a failed rollback hook', stuck, 0);
      await shop.run(['rollback', 'shop', '1', '--no-hooks']);
      await api.remove({ ...migration(), metadata: { namespace: ns, name: 'migration' } });
      await chartsweep(['restore', '--all', '--no-wait', '-n', ns]);

      await ending(
        'a timeout of --wait',
        async () => {
          const neverReady = deployment(undefined, 'web', {
            pod: { nodeSelector: { 'chartsweep.test/nowhere': 'true' } },
          });
          // The same timeout bounds the pre hook, which on a busy machine may need a longer one.
          for (const seconds of [10, 30, 90]) {
            const error = await fail([neverReady], '--wait', `--timeout=${seconds}s`);
            if (!error.includes('pre-upgrade hooks failed'))
              return expect(error).toMatch(/deadline exceeded|timed out/);
          }
          throw new Error('The pre hook never passed.');
        },
        1,
      );
      await ending(
        '--history-max 1',
        async () => {
          for (const _ of ['upgrade', 'retry'])
            expect(await fail([rejected('pre-upgrade')], '--history-max=1')).toContain('Not_Valid');
          expect(await api.list('v1', kind, { namespace: ns, labelSelector: 'status=failed' })).toHaveLength(1);
        },
        1,
      );
      await ending('an uninstall', async () => {
        // Its unfinished Job keeps the watcher waiting until the release has gone.
        const job = await api.create({ ...migration(), metadata: { namespace: ns, name: 'migration' } });
        expect(await fail([rejected('pre-upgrade'), migration('', 'post-upgrade')])).toContain('Not_Valid');
        await shop.run(['uninstall', 'shop', '--no-hooks']);
        expect(await replicasOf(shared)).toBe(0);
        await api.remove(job);
      });
    },
    LONG,
  );

  podTest(
    after('a cancelled Helm whose migration goes on, an evicted watcher, and a killed Helm'),
    async ({ ns, annotate }) => {
      const { shop, shared, chart, ending, untilMigration } = await scene(major, ns, annotate);
      await ending(
        'a cancelled Helm and an evicted watcher',
        async () => {
          const helm = await untilMigration(migration('sleep 3600'));
          helm.child.kill('SIGTERM');
          await helm.result;
          expect(await shop.status()).toBe('failed');
          await watcherSays(ns, 2, 'waiting for Job/migration to end');

          const watchers = () =>
            api.list('v1', 'Pod', { namespace: ns, labelSelector: 'chartsweep/job=shop-chartsweep-watcher-2' });
          const name = (await watchers())[0]?.metadata.name;
          const eviction = { apiVersion: 'policy/v1', kind: 'Eviction', metadata: { namespace: ns, name } };
          await api.request('POST', `/api/v1/namespaces/${ns}/pods/${name}/eviction`, eviction);
          await eventually(async () => (await watchers()).every(({ metadata }) => metadata.name !== name));
          await watcherSays(ns, 2, 'waiting for Job/migration to end');
          expect(await replicasOf(shared)).toBe(0);
          await api.remove(helm.job);
        },
        0,
      );

      await ending(
        'a killed Helm',
        async () => {
          const helm = await untilMigration(migration());
          helm.child.kill('SIGKILL');
          await helm.result;
          expect([await shop.status(), await replicasOf(shared)]).toEqual(['pending-upgrade', 0]);
          // Half an hour passes. The server ignores a change to the time alone.
          const record = recordOf(ns, 3);
          const time = new Date(Date.now() - 31 * 60_000).toISOString();
          const managedFields = (await api.get(record))?.metadata.managedFields?.map((entry) => ({
            ...entry,
            time,
            manager: 'earlier',
          }));
          await api.patch(record, { metadata: { managedFields } });
        },
        0,
      );

      // The rescue page's advice for a release that stays pending.
      await expect(shop.run(['upgrade', 'shop', chart()])).rejects.toThrow('another operation');
      await shop.run(['rollback', 'shop', '1']);
      await ending('a successful upgrade', () => shop.run(['upgrade', 'shop', chart()]), 1);
      const events = (await historyOf(ns)).runs.map(({ event }) => event);
      expect(events.filter((event) => event === 'failure')).toHaveLength(2);
    },
    LONG,
  );
}
