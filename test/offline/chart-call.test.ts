// chartsweep.jobs, as a parent chart's own template calls it.
import { cpSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import type { Schema } from '../../scripts/generate/plan-schema.ts';
import { writeFiles } from '../support/cleanup.ts';
import { helm, parentChart, tempDir } from '../support/index.ts';
import { projectFile } from '../support/process.ts';
import { containerOf, jobSpecOf, jobsOf, parseManifests, planOf } from '../support/rendering.ts';

const calling = (text: string, more = '') => `{{- define "app.chores" }}\n${text}\n{{- end }}
{{- if .Subcharts.chartsweep }}
{{ include "chartsweep.jobs" (dict "root" $ "values" (include "app.chores" . | fromYaml) ${more}) }}
{{- end }}`;
const helper = '{{ define "app.fullname" }}{{ .Release.Name }}-{{ .Chart.Name }}{{ end }}';
const stop = 'steps: [{scaleDown: {names: [{{ include "app.fullname" . }}-api]}}]';

const rendered = async (chart: string, major: 3 | 4 = 4, ...args: string[]) =>
  parseManifests((await helm(major)(['template', 'my', chart, ...args])).stdout);
const namesIn = async (...args: Parameters<typeof rendered>) =>
  jobsOf(await rendered(...args))
    .map(({ metadata }) => metadata.name)
    .sort();

describe.concurrent.for([3, 4] as const)('under Helm %i', (major) => {
  test("the parent's values lie over the dependency's, whose own steps keep their own Jobs", async () => {
    const chores = `${stop}
timeout: 90s
dryRun: false
nodeSelector: {{ toJson .Values.unset }}
resources: {limits: {cpu: null, memory: 256Mi}}
tolerations: {{ toJson .Values.tolerations }}`;
    const chartsweep = {
      steps: [{ scaleDown: { names: ['{{ .Release.Name }}-extra'] } }],
      dryRun: true,
      nodeSelector: { pool: 'small' },
      tolerations: [{ key: 'replaced' }],
      imagePullSecrets: ['{{ .Release.Name }}-pull'],
    };
    const chart = parentChart({
      templates: { '_helpers.tpl': helper, chartsweep: calling(chores) },
      values: { chartsweep, tolerations: [{ key: 'spot' }] },
    });
    const objects = await rendered(chart, major);
    const [own, called] = ['my-chartsweep-pre-upgrade', 'my-chartsweep-chart-pre-upgrade'].map((name) =>
      jobsOf(objects).find(({ metadata }) => metadata.name === name),
    );
    expect(new Set(objects.map(({ kind, metadata }) => `${kind}/${metadata.name}`)).size).toBe(8);
    expect(JSON.parse(planOf(called)).steps).toEqual([{ scaleDown: { names: ['my-app-api'] } }]);
    expect(jobSpecOf(called).template.spec).toMatchObject({
      tolerations: [{ key: 'spot' }],
      nodeSelector: { pool: 'small' },
      imagePullSecrets: [{ name: 'my-pull' }],
    });
    expect(containerOf(called).resources?.limits).toEqual({ memory: '256Mi' });
    expect(containerOf(called).args).toContain('--timeout=90s');
    expect(containerOf(called).args).not.toContain('--dry-run');

    expect(JSON.parse(planOf(own)).steps).toEqual([{ scaleDown: { names: ['my-extra'] } }]);
    expect(containerOf(own).args).toEqual(expect.arrayContaining(['--timeout=4m', '--dry-run']));
    expect(containerOf(own).resources?.limits).toEqual({ cpu: '1', memory: '256Mi' });
  });

  test('nothing is rendered with the dependency switched off, or absent', async () => {
    const chart = parentChart({ templates: { '_helpers.tpl': helper, chartsweep: calling(stop) } });
    expect(await rendered(chart, major, '--set', 'chartsweep.enabled=false')).toEqual([]);
    const head = { apiVersion: 'v2', name: 'app', version: '1.0.0' };
    const dependencies = [{ name: 'chartsweep', version: '*', condition: 'chores' }];
    writeFiles(chart, { 'Chart.yaml': JSON.stringify({ ...head, dependencies }) });
    expect(await rendered(chart, major, '--set', 'chores=false')).toEqual([]);
    writeFiles(chart, { 'Chart.yaml': JSON.stringify(head) });
    rmSync(join(chart, 'charts'), { recursive: true });
    expect(await rendered(chart, major)).toEqual([]);
  });

  test('every call has names of its own: by file, by alias, and in a subchart', async () => {
    const call = '{{ include "chartsweep.jobs" (dict "root" $ "alias" "chores" "values" .Values.plan) }}\n';
    const sub = parentChart({
      templates: { stop: call + call, 'a/b/c/d/e.yaml': call },
      values: { plan: { steps: [{ scaleDown: { all: true } }], image: { repository: 'image' } } },
    });
    const dependencies = [{ name: 'chartsweep', version: '*', alias: 'chores' }];
    writeFiles(sub, {
      'Chart.yaml': JSON.stringify({ apiVersion: 'v2', name: 'sub', version: '1.0.0', dependencies }),
    });
    const umbrella = tempDir({
      'Chart.yaml': '{apiVersion: v2, name: umbrella, version: 1.0.0, dependencies: [{name: sub, version: 1.0.0}]}',
    });
    cpSync(sub, join(umbrella, 'charts/sub'), { recursive: true });
    expect(await namesIn(umbrella, major)).toEqual([
      expect.stringMatching(/^my-sub-chores-a-b-c-d-e-[0-9a-f]{8}-pre-upgrade$/),
      'my-sub-chores-stop-2-pre-upgrade',
      'my-sub-chores-stop-pre-upgrade',
    ]);
  });
});

test.concurrent("the parent's values are not templated again", async () => {
  const text = '{{{ .Values.x }} {{ fail "no" }} `{{` $(HOME)';
  const steps = [{ events: ['pre-upgrade'], setMetadata: { resources: ['pods'], all: true, annotations: { text } } }];
  const chart = parentChart({
    templates: { chartsweep: calling('{{ toYaml .Values.plan }}') },
    values: { plan: { steps, extraEnv: [{ name: 'TEXT', value: text }] } },
  });
  const [job] = jobsOf(await rendered(chart));
  expect(JSON.parse(planOf(job)).steps).toEqual(steps);
  expect(containerOf(job).env?.[1]).toEqual({ name: 'TEXT', value: text });
});

describe.concurrent('a mistake fails at helm template', () => {
  const failureOf = async (template: string) => {
    const chart = parentChart({ templates: { chartsweep: template } });
    const { code, stderr } = await helm(4)(['template', chart], { allowFailure: true });
    expect(code).not.toBe(0);
    return stderr;
  };

  test('each one against the schema is named, with its place', async () => {
    const stderr = await failureOf(
      calling(`stesp: []
timeout: 0s
mode: hook
backoffLimit: 1.5
rbac: {create: "no"}
x-anchors: {anything: 1}
steps:
  - scaleDown: {nmaes: [a]}
  - {scaleDown: {all: true}, prune: {}}
  - delete: {names: []}
  - prune: {maxDeletes: -1, namespace: "{{ "{{ .Release.Namespace }}" }}"}
  - null
  - patch: {resources: [pods], all: true, set: {spec: 1}}`),
    );
    const mistakes = [...stderr.matchAll(/^- values\.(.*)/gm)].map(([, line]) => line);
    expect(mistakes).toEqual(
      [
        'backoffLimit: got number, want integer',
        'mode: "hook" is not one of hooks, job, manual',
        'rbac.create: got string, want boolean',
        'steps[0].scaleDown.nmaes: is not known. The keys here are all, ',
        'steps[1]: needs exactly one of deleteWebhookConfigurations, ',
        'steps[2].delete.names: its length must be at least 1',
        'steps[2].delete: needs "resources"',
        'steps[3].prune.maxDeletes: must be at least 0',
        'steps[3].prune.namespace: "{{ .Release.Namespace }}" does not match',
        'steps[4]: got null, want object',
        'steps[5].patch.set.spec: "spec" does not match ^/',
        'stesp: is not known',
        'timeout: "0s" does not match',
      ].map((start) => expect.stringContaining(start)),
    );
  });

  test.for([
    [calling('steps: [a'), 'are not a YAML map'],
    [calling('- prune: {}'), 'are not a YAML map'],
    [calling('steps: [{delete: {resources: [pods], all: true}}]'), 'steps[0] needs "events"'],
    [calling('steps: []', '"crd" dict'), 'the dict of chartsweep.jobs has "crd"'],
    ['{{ include "chartsweep.jobs" (dict "root" $ "values" "steps: []") }}', 'through fromYaml'],
  ])('%#: in the call itself', async ([template = '', message = '']) => {
    expect(await failureOf(template)).toContain(message);
  });
});

test('the templates know every keyword that the schema uses', () => {
  const keywordsOf = (schema: Schema): string[] => {
    const { properties = {}, patternProperties = {}, items, additionalProperties, allOf, oneOf, anyOf } = schema;
    const named = [properties, patternProperties as object].flatMap(Object.values);
    const inner = [named, items, schema.propertyNames, additionalProperties, allOf, oneOf, anyOf].flat();
    return [...Object.keys(schema), ...inner.filter((it) => typeof it === 'object').flatMap(keywordsOf)];
  };
  const reader = projectFile('chart/templates/_schema.tpl');
  const used = new Set(keywordsOf(JSON.parse(projectFile('chart/call.schema.json'))));
  expect(used.size).toBeGreaterThan(10);
  expect([...used].filter((keyword) => !new RegExp(`(schema\\.|")${keyword}\\b`).test(reader))).toEqual([]);
});
