// What the chart tells each deployer.
import { load } from 'js-yaml';
import { describe, expect, test } from 'vitest';
import { facts } from '../../scripts/generate/facts.ts';
import { copyOfChart, type Pretence, pretend } from '../support/charts.ts';
import { projectFile } from '../support/process.ts';
import { grantsOf, jobsOf, planOf, type Rendered, render } from '../support/rendering.ts';

const on = (...events: string[]) => ({ wait: { resources: ['pods'], all: true, for: 'absent' }, events });
const as = (pretence: Pretence) => pretend(copyOfChart(), pretence);
const annotationByJob = (objects: Rendered[], key: string) =>
  Object.fromEntries(
    jobsOf(objects).map(({ metadata }) => [metadata.name.replace('app-chartsweep-', ''), metadata.annotations?.[key]]),
  );
const ARGO_HOOK = 'argocd.argoproj.io/hook';

describe.concurrent('the table of events', () => {
  test('has a row for each event', () => {
    expect(Object.keys(load(projectFile('chart/events.yaml')) as object).sort()).toEqual([...facts.events].sort());
  });

  test('gives each Job its Argo CD phase, and what a hook needs the same one', async () => {
    const objects = await render({ steps: facts.events.map((event) => on(event)) });
    expect(annotationByJob(objects, ARGO_HOOK)).toMatchObject({
      'pre-install': 'PreSync',
      'pre-upgrade': 'PreSync',
      'rollout-1': 'Sync',
      'post-install': 'PostSync',
      'post-upgrade': 'PostSync',
      'pre-rollback': undefined,
      'post-rollback': undefined,
      'pre-delete': 'PreDelete',
      'post-delete': 'PostDelete',
    });
    for (const { metadata } of jobsOf(objects).filter((job) => job.metadata.annotations?.['helm.sh/hook'])) {
      const own = objects.filter((it) => it.metadata.name === metadata.name);
      expect(own.map((it) => it.metadata.annotations?.[ARGO_HOOK])).toEqual(
        Array(4).fill(metadata.annotations?.[ARGO_HOOK]),
      );
    }
  });

  test("Argo CD leaves out an install's Job when the upgrade's has all its steps", async () => {
    const objects = await render({ steps: [on('post-upgrade'), on('post-install', 'post-upgrade')] });
    expect(annotationByJob(objects, ARGO_HOOK)).toEqual({ 'post-install': 'Skip', 'post-upgrade': 'PostSync' });
  });

  test.for(['job', 'manual'])('does not apply in mode %s', async (mode) => {
    expect(JSON.stringify(await render({ mode, steps: [on('pre-upgrade', 'rollout')] }))).not.toMatch(
      /argocd|helm\.sh/,
    );
  });
});

test.concurrent.for<[string, string | undefined, 3 | 4, string | undefined, boolean]>([
  ['Helm 3 prints it', undefined, 3, undefined, true],
  ['Helm 4 prints it', undefined, 4, undefined, true],
  ['a program that embeds Helm is not asked to', undefined, 3, 'v3.19', false],
  ['`always` asks that one too', 'always', 4, 'v4.2', true],
  ['`never` asks nobody', 'never', 4, undefined, false],
])("a hook's log: %s", async ([, hookLogs, major, embedded, asked]) => {
  const objects = await render({ hookLogs, steps: [on('pre-upgrade')] }, { major, chart: as({ embedded }) });
  expect(annotationByJob(objects, 'helm.sh/hook-output-log-policy')).toEqual({
    'pre-upgrade': asked ? 'hook-succeeded,hook-failed' : undefined,
  });
});

test('keepJobs keeps a Job that has passed, but not its permissions, and nothing of an uninstall', async () => {
  const objects = await render({ keepJobs: true, steps: [on('pre-upgrade', 'pre-delete', 'post-delete')] });
  const kept = objects.filter(
    ({ metadata }) => !/succeeded/.test(`${metadata.annotations?.['helm.sh/hook-delete-policy']}`),
  );
  expect(kept.map(({ kind, metadata }) => `${kind} ${metadata.name}`)).toEqual(['Job app-chartsweep-pre-upgrade']);
});

test.concurrent.for<[string, 3 | 4, Pretence]>([
  ['`helm template`', 3, {}],
  ['Helm 4', 4, { revision: 5 }],
  ['a program that embeds Helm 4.1', 4, { revision: 5, embedded: 'v4.1' }],
  ['a program that embeds Helm 3', 3, { revision: 5, embedded: 'v3.19' }],
])('no name is rendered twice for %s', async ([, major, pretence]) => {
  const objects = await render({ steps: [on(...facts.events)] }, { major, chart: as(pretence) });
  const ids = objects.map(({ kind, metadata }) => `${kind} ${metadata.name}`);
  expect(ids).toContain(`Job app-chartsweep-rollout-${pretence.revision ?? 1}`);
  expect(ids).toEqual([...new Set(ids)]);
});

test("storageNamespace serves the steps that read this release's records, and no others", async () => {
  const specs = [
    null,
    { storageNamespace: 'own' },
    { release: 'db' },
    { all: true, wanted: ['a'], maxDeletes: 2000000 },
  ];
  const objects = await render({ storageNamespace: 'flux-system', steps: specs.map((prune) => ({ prune })) });
  expect(JSON.parse(planOf(jobsOf(objects)[0])).steps).toEqual(
    [{ storageNamespace: 'flux-system' }, ...specs.slice(1)].map((prune) => ({ prune })),
  );
  const record = { group: '', resource: 'secrets', verb: 'get', name: 'sh.helm.release.v1.app.v1' };
  expect(grantsOf(objects)).toContainEqual({ ...record, namespace: 'flux-system' });
});
