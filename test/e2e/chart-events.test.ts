import { expect } from 'vitest';
import {
  api,
  deployment,
  eventually,
  helm,
  parentChart,
  podSpec,
  podTest,
  replicasOf,
  unique,
} from '../support/index.ts';
import { jobEnd, jobNames, leftovers } from '../support/jobs.ts';
import { configMap } from '../support/state.ts';

const remove = (name: string, event: string) => ({
  delete: { resources: ['configmaps'], names: [name] },
  events: [event],
});

podTest.for([3, 4] as const)(
  'under Helm %i a failed hook stays readable, its retry passes, and rollback and uninstall run their steps',
  async (major, { ns }) => {
    const run = (...args: string[]) => helm(major)([...args, '-n', ns], { allowFailure: true });
    const passes = (...args: string[]) => helm(major)([...args, '-n', ns]);
    const remaining = async () =>
      (await api.list('v1', 'ConfigMap', { namespace: ns }))
        .map(({ metadata }) => metadata.name)
        .filter((name) => name.startsWith('on-'));
    for (const name of ['on-rollback', 'on-uninstall']) await api.create(configMap(ns, name));
    const owner = await api.create(configMap(ns, 'operator'));
    const ownerReferences = [
      { apiVersion: 'v1', kind: 'ConfigMap', name: 'operator', uid: owner.metadata.uid, controller: true },
    ];
    const worker = await api.create(deployment(ns, 'worker', { paused: true, ownerReferences }));
    const steps = [
      { scaleDown: { names: ['worker'] } },
      remove('on-rollback', 'post-rollback'),
      remove('on-uninstall', major === 3 ? 'pre-delete' : 'post-delete'),
    ];
    const chart = parentChart({
      templates: [configMap(ns, 'app')],
      values: { chartsweep: { steps, backoffLimit: 2 } },
    });
    await passes('install', 'app', chart);

    const failed = await run('upgrade', 'app', chart);
    expect(failed.code).toBe(1);
    expect(failed.stdout + failed.stderr).toContain('controlled');
    // A refusal is not retried.
    const end = await jobEnd(ns, 'app-chartsweep-pre-upgrade');
    expect(end).toMatchObject({ complete: false, exitCode: 3, pods: 1 });
    expect(end.log).toContain('controlled');
    expect(end.message).toMatch(/refused.*worker/s);
    expect(await replicasOf(worker)).toBe(1);

    await api.patch(worker, { metadata: { ownerReferences: null } });
    await passes('upgrade', 'app', chart);
    expect(await replicasOf(worker)).toBe(0);
    expect(await remaining()).toEqual(['on-rollback', 'on-uninstall']);
    await passes('rollback', 'app', '1');
    expect(await remaining()).toEqual(['on-uninstall']);
    await passes('uninstall', 'app');
    expect(await remaining()).toEqual([]);
    expect(await leftovers(ns)).toEqual([]);
  },
);

podTest.for([3, 4] as const)(
  'under Helm %i the rollout Job never blocks a rollback, and only one is left',
  async (major, { ns }) => {
    const passes = (...args: string[]) => helm(major)([...args, '-n', ns]);
    // Only the Jobs matter here, so their pods are never scheduled.
    const nodeSelector = { 'chartsweep.test/nowhere': 'true' };
    const migration = {
      apiVersion: 'batch/v1',
      kind: 'Job',
      metadata: { name: '{{ .Values.hook }}', annotations: { 'helm.sh/hook': 'pre-upgrade' } },
      spec: {
        activeDeadlineSeconds: 1,
        template: { spec: podSpec({ pod: { nodeSelector, restartPolicy: 'Never' } }) },
      },
    };
    const values = { chartsweep: { steps: [{ unstick: { all: true } }], nodeSelector } };
    const [chart, bad] = [parentChart({ values }), parentChart({ values, templates: [migration] })];
    // Either hook ends the upgrade before it has replaced the rollout Job.
    const failsEarly = (hook: 'too-slow' | 'Invalid') =>
      expect(passes('upgrade', 'app', bad, '--set', `hook=${hook}`)).rejects.toThrow('pre-upgrade');
    const expectOnly = async (revision: number) =>
      expect(await jobNames(ns)).toEqual([`app-chartsweep-rollout-${revision}`]);

    await passes('install', 'app', chart);
    await failsEarly('too-slow');
    await passes('rollback', 'app', '1');
    await expectOnly(1);
    await passes('upgrade', 'app', chart, '--reset-values');
    await expectOnly(4);
    // Revision 5 holds the Job of revision 4, which revision 6 cannot know.
    await passes('rollback', 'app', '4');
    await failsEarly('Invalid');
    await passes('rollback', 'app', '5');
    await passes('uninstall', 'app');
    // These go with the Job's run, and it has never had one.
    const unused = ['ServiceAccount', 'Role', 'RoleBinding'].map((kind) => `${kind} app-chartsweep-rollout-run`);
    await eventually(async () => expect(await leftovers(ns)).toEqual(unused));
  },
);

podTest('a rollback hook with a bad plan does not leave the release pending', async ({ ns }) => {
  const steps = [{ delete: { resources: ['configmaps'] }, events: ['pre-rollback'] }];
  const chart = parentChart({ templates: [configMap(ns, 'app')], values: { chartsweep: { steps } } });
  await helm(3)(['install', 'app', chart, '-n', ns]);
  const { stdout, stderr } = await helm(3)(['rollback', 'app', '1', '-n', ns]);
  expect(stdout + stderr).toContain('selects nothing');
  expect((await helm(3)(['status', 'app', '-n', ns])).stdout).toContain('STATUS: deployed');
});

podTest('a namespace that may be missing fails neither an upgrade nor a rollback', async ({ ns }) => {
  const missing = unique('missing');
  const steps = [{ scaleDown: { namespace: missing, release: 'ollama' } }, { restore: {}, events: ['post-rollback'] }];
  const chart = parentChart({ values: { chartsweep: { steps, rbac: { optionalNamespaces: [missing] } } } });
  await helm(4)(['install', 'app', chart, '-n', ns]);
  expect((await helm(4)(['upgrade', 'app', chart, '-n', ns])).stderr).toContain('matches nothing');
  expect((await helm(4)(['rollback', 'app', '1', '-n', ns])).stderr).toContain('succeeded');
  expect(await leftovers(ns)).toEqual([]);
});

podTest("an uninstall does not wait for the release's own Secret, which the Jobs mount", async ({ ns }) => {
  const name = '{{ .Release.Name }}-kubeconfig';
  const doomed = await api.create(configMap(ns, 'doomed'));
  const chartsweep = {
    steps: [remove('doomed', 'post-delete')],
    extraVolumes: [{ name: 'far', secret: { secretName: name } }],
    extraVolumeMounts: [{ name: 'far', mountPath: '/far' }],
    extraEnv: [{ name: 'TOKEN', valueFrom: { secretKeyRef: { name, key: 'token' } } }],
  };
  const secret = { apiVersion: 'v1', kind: 'Secret', metadata: { name }, stringData: { token: 'a' } };
  await helm(4)(['install', 'app', parentChart({ templates: [secret], values: { chartsweep } }), '-n', ns]);
  await helm(4)(['uninstall', 'app', '-n', ns, '--timeout', '2m']);
  expect(await api.get(doomed)).toBeUndefined();
});
