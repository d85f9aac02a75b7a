import { chmodSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'vitest';
import { decodeRecord } from '../../src/helm/record.ts';
import { app, deploymentsIn, HELM_MAJORS, idle } from '../support/app.ts';
import { api, expectExit, namespace, outcomes, runPlan, tempDir, test } from '../support/index.ts';
import { layouts } from '../support/layouts.ts';

const SEED = Number(process.env.CHARTSWEEP_TEST_SEED ?? 20_240_611);
const MARKED = { 'app.kubernetes.io/managed-by': 'Helm' };

const configMap = (name: string, rest = '') => `apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: ${name}\n${rest}`;

/** What a failed upgrade would have left behind. */
function plant(ns: string, name: string) {
  const annotations = { 'meta.helm.sh/release-name': 'shop', 'meta.helm.sh/release-namespace': ns };
  const metadata = { namespace: ns, name, labels: MARKED, annotations };
  return api.create({ apiVersion: 'v1', kind: 'ConfigMap', metadata }, { fieldManager: 'helm' });
}

async function installed(...namespaces: string[]) {
  const found: string[] = [];
  for (const kind of ['ConfigMap', 'Secret']) {
    for (const namespace of namespaces) {
      const marked = (await api.list('v1', kind, { namespace })).filter(
        ({ metadata }) => metadata.annotations?.['meta.helm.sh/release-name'],
      );
      found.push(...marked.map(({ metadata }) => `${kind} ${namespace}/${metadata.name}`));
    }
  }
  return found.sort();
}

async function prune(ns: string, more = {}) {
  const plan = [{ prune: { resources: ['configmaps', 'secrets', 'deployments.apps'], ...more } }];
  return expectExit(await runPlan(ns, plan, { args: ['--release', 'shop'] }), 0).report;
}

test.for(HELM_MAJORS)('generated layouts are read as the objects that Helm %i makes', async (major, { ns }) => {
  const other = await namespace();
  await app(major, ns).deploy(layouts(SEED + major, 150, [ns, other]));
  const made = await installed(ns, other);
  expect(made.length).toBeGreaterThan(120);

  const record = await api.get({ apiVersion: 'v1', kind: 'Secret', namespace: ns, name: 'sh.helm.release.v1.shop.v1' });
  const { entries, unread } = decodeRecord(atob(record?.data.release)).manifest();
  expect(unread).toEqual([]);
  expect(entries.map(({ kind, namespace = ns, name }) => `${kind} ${namespace}/${name}`).sort()).toEqual(made);

  await plant(ns, 'decoy');
  expect(outcomes(await prune(ns, { namespaceSelector: `kubernetes.io/metadata.name in (${ns},${other})` }))).toEqual({
    decoy: 'deleted/orphaned',
  });
  expect(await installed(ns, other)).toEqual(made);
});

test('a Deployment is kept though a value in its env has a line that reads as its kind', async ({ ns }) => {
  const web = `apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
spec:
  paused: true
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      containers:
        - name: web
          image: web
          env:
            - name: RULES
              value: "{{ .Values.chartsweep.rules }}"
`;
  await app(3, ns).deploy([web, idle('api')], { values: { rules: 'version: 2\nkind: Settings' } });
  await plant(ns, 'orphan');
  expect(outcomes(await prune(ns))).toEqual({ orphan: 'deleted/orphaned' });
  expect(await deploymentsIn(ns)).toEqual(['api', 'web']);
});

test('a document that cannot be read keeps the objects that it names, and the rest are pruned', async ({ ns }) => {
  // To Helm, `?name` in brackets is the key `name`. To the standard, it is another key.
  const odd = 'apiVersion: v1\nkind: ConfigMap\nmetadata: {name: first, ?name: "\\x6fdd"}\ndata: {pin: hunter2}\n';
  await app(3, ns).deploy([configMap('plain'), odd]);
  await plant(ns, 'orphan');
  const report = await prune(ns);
  expect(outcomes(report)).toEqual({ orphan: 'deleted/orphaned' });
  expect(report.steps[0].warnings).toEqual([expect.stringMatching(/^Document 2 of revision 1 .* cannot be read/)]);
  expect(JSON.stringify(report)).not.toContain('hunter2');
  expect(await installed(ns)).toEqual([`ConfigMap ${ns}/odd`, `ConfigMap ${ns}/plain`]);
});

const asJson = (name: string) => JSON.stringify({ apiVersion: 'v1', kind: 'ConfigMap', metadata: { name } });

test.for([
  ['JSON objects in a row', `${asJson('a')}\n${asJson('b')}${asJson('c')}`],
  ['separators that are not YAML', `${configMap('a')}---# next\n${configMap('b')}---\u00a0\n${configMap('c')}`],
])("a post-renderer's output of %s is read", async ([, output], { ns }) => {
  const dir = tempDir({ output, render: '#!/bin/sh\ncat >/dev/null\ncat "$(dirname "$0")/output"\n' });
  chmodSync(join(dir, 'render'), 0o755);
  await app(3, ns).deploy([configMap('a')], { args: ['--post-renderer', join(dir, 'render')] });
  await plant(ns, 'orphan');
  const report = await prune(ns);
  expect(outcomes(report)).toEqual({ orphan: 'deleted/orphaned' });
  expect(report.steps[0].warnings ?? []).toEqual([]);
  expect(await installed(ns)).toHaveLength(3);
});

test('an object that Helm 4 made from a generateName is wanted', async ({ ns }) => {
  const generated = 'apiVersion: v1\nkind: ConfigMap\nmetadata: {generateName: run-}\n';
  await app(4, ns).deploy([generated], { args: ['--server-side=false'] });
  await plant(ns, 'run-old');
  expect(outcomes(await prune(ns))).toEqual({ 'run-old': 'deleted/orphaned' });
  expect(await installed(ns)).toEqual([expect.stringMatching(/\/run-\w{5}$/)]);
});
