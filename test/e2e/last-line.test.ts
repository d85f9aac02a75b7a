// The last line that Helm prints of a failed hook gives the cause, and what to do.
// Each failure runs under one Helm. With LAST_LINES=FILE it runs under both, and what they printed is added to that file.
import { appendFileSync } from 'node:fs';
import { expect } from 'vitest';
import { app, idle } from '../support/app.ts';
import { api, deployment, podSpec, podTest } from '../support/index.ts';
import { configMap } from '../support/state.ts';

interface Failure {
  /** What is in the namespace before the upgrade. */
  objects?(ns: string): object[];
  steps: object[];
  values?: object;
  says: RegExp;
}

const resources = ['configmaps'];
const ready = (resource: string, name: string) => ({ resources: [resource], names: [name], for: 'ready' });

const FAILURES: Record<string, Failure> = {
  "the author's own check": {
    steps: [{ fail: { message: 'Upgrade to 2.x first, as https://shop.example/upgrading explains.' } }],
    says: /^This upgrade cannot go ahead: Upgrade to 2\.x first, as https:\/\/shop\.example\/upgrading explains\.$/,
  },
  'too many deletions': {
    objects: (ns) => ['a', 'b'].map((name) => configMap(ns, name, { labels: { old: 'yes' } })),
    steps: [{ name: 'old-settings', delete: { resources, selector: 'old=yes', maxDeletes: 1 } }],
    says: /would delete 2 objects.*set "maxDeletes: 2"/,
  },
  'a volume that would be lost': {
    objects: (ns) => [
      {
        apiVersion: 'v1',
        kind: 'PersistentVolumeClaim',
        metadata: { namespace: ns, name: 'data' },
        spec: { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Gi' } } },
      },
    ],
    steps: [{ name: 'old-data', delete: { resources: ['persistentvolumeclaims'], names: ['data'] } }],
    says: /PersistentVolumeClaim \S+data.*allow: \[volume-loss\]/,
  },
  'a missing permission': {
    objects: (ns) => [{ apiVersion: 'v1', kind: 'ServiceAccount', metadata: { namespace: ns, name: 'own' } }],
    steps: [{ name: 'old-settings', delete: { resources, names: ['a'] } }],
    values: { rbac: { create: false }, serviceAccount: { name: 'own' } },
    says: /Missing permission to .*chartsweep rbac/,
  },
  'a finalizer that stays': {
    objects: (ns) => [configMap(ns, 'a', { finalizers: ['example.com/drain'] })],
    steps: [{ name: 'old-settings', delete: { resources, names: ['a'] }, timeout: '5s' }],
    says: /example\.com\/drain.*try again/,
  },
  'an image that is not there': {
    objects: (ns) => [deployment(ns, 'db', { container: { image: 'localhost/absent:1' } })],
    steps: [{ name: 'database', wait: ready('deployments.apps', 'db'), timeout: '6s' }],
    says: /its pod db-\S+ is waiting \(ErrImageNeverPull.*localhost\/absent:1.*try again/,
  },
  'a migration that fails': {
    objects(ns) {
      const spec = podSpec({ container: { command: ['sh', '-c', 'exit 7'] }, pod: { restartPolicy: 'Never' } });
      const metadata = { namespace: ns, name: 'migrate' };
      return [{ apiVersion: 'batch/v1', kind: 'Job', metadata, spec: { backoffLimit: 0, template: { spec } } }];
    },
    steps: [{ name: 'migration', wait: ready('jobs.batch', 'migrate') }],
    says: /its pod migrate-\S+ has crashed \(exit code 7\).*kubectl logs migrate-/,
  },
  'a workload that is not there to stop': {
    steps: [{ name: 'stop-api', scaleDown: { names: ['wbe'] } }],
    says: /wbe: does not exist.*Correct the step/,
  },
  'a patch that the server rejects': {
    steps: [
      {
        name: 'relabel',
        patch: { resources: ['deployments.apps'], names: ['web'], set: { '/spec/selector/matchLabels/a': 'b' } },
      },
    ],
    says: /spec\.selector.*immutable.*Correct the step/,
  },
  'a mistake in the plan': {
    steps: [{ name: 'database', wait: { ...ready('deployments.apps', 'web'), for: 'finished' } }],
    says: /Nothing was changed.*"finished" is for Jobs and pods.*Correct chartsweep's steps/,
  },
};

const file = process.env.LAST_LINES;
const CASES = Object.keys(FAILURES).flatMap((name, index) =>
  (file || index === 0 ? [3, 4] : [3 + (index % 2)]).map((major) => [name, major] as const),
);

podTest.for(CASES)('after %s, Helm %i ends our log with what to do', async ([name, major], { ns }) => {
  const { objects, steps, values, says } = FAILURES[name];
  const shop = app(major, ns);
  await shop.deploy([idle('web')]);
  for (const object of objects?.(ns) ?? []) await api.create(object);
  const hooked = steps.map((step) => ({ ...step, events: ['pre-upgrade'] }));
  const { code, stderr } = await shop.deploy([idle('web')], { steps: hooked, values, allowFailure: true });
  expect(code).toBe(1);

  const lines = stderr.split('\n').filter((line) => line && !/^(Error: |level=WARN|\t)/.test(line));
  const printed = lines.at(-1);
  if (file) appendFileSync(file, `Helm ${major}, ${name}:\n${printed}\n\n`);
  // Helm 4 quotes the log as one line of its own.
  const log = major === 3 ? printed : JSON.parse(printed.slice(printed.indexOf('msg=') + 4));
  const last = log.trimEnd().split('\n').at(-1);
  expect(last).toMatch(says);
  if (name === "the author's own check") expect([lines.length, log.trimEnd()]).toEqual([1, last]);
});
