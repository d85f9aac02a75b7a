// What `preview` and `validate` make of their input, with no cluster.
import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { readHelmsOutput } from '../../src/commands/preview/jobs.ts';
import { checkFile } from '../../src/commands/validate.ts';
import { crdFileOf, isInManifest, readRendered } from '../../src/helm/rendered.ts';
import { merge } from '../../src/upgrade/merge.ts';
import { projectFile, projectRoot } from '../support/process.ts';
import { chartsweep } from '../support/program.ts';
import { template } from '../support/rendering.ts';
import { expectExit } from '../support/runs.ts';

const check = (text: string | Buffer, flags = {}) => checkFile(Buffer.from(text), 'file', flags);

const job = (plan: object, args = ['run', '--release', 'shop', '-n', 'shop']) => `---
# Source: app/templates/job.yaml
apiVersion: batch/v1
kind: Job
metadata:
  name: chores
spec:
  template:
    spec:
      containers:
        - args: ${JSON.stringify(args)}
          env: [{name: CHARTSWEEP_PLAN, value: ${JSON.stringify(JSON.stringify(plan))}}]
`;
const JOB = job({ steps: [{ prune: {} }] });
const secret = (value: string) =>
  `---\napiVersion: v1\nkind: Secret\nmetadata: {name: login}\nstringData:\n  key: ${value}\n`;

describe('rendered output', () => {
  const namesIn = (text: string | Buffer) =>
    readHelmsOutput(Buffer.from(text), 'file').documents.flatMap(({ objects }) =>
      objects.map((it) => it.metadata.name),
    );
  const text = secret('x') + JOB;

  test.for([
    ['with Windows line ends', text.replaceAll('\n', '\r\n')],
    ["from PowerShell's >", Buffer.from(`\ufeff${text}`, 'utf16le')],
    ['with a byte order mark', `\ufeff${text}`],
    ['with no first separator and no last line end', text.slice(4, -1)],
    ["after Helm's words about a pulled chart", `Pulled: example.com/app:1.0.0\nDigest: sha256:00\n${text}`],
    ['with empty documents and comments', `${text.replaceAll('---', '---\n# Source: a\n--- # b')}---\n`],
    ['with a repeated key', text.replace('kind: Job', 'kind: Pod\nkind: Job')],
    ['from "helm upgrade --dry-run"', `NAME: shop\nHOOKS:\n${secret('x')}MANIFEST:\n${JOB}\nNOTES:\nOpen: it: [now\n`],
    [
      'in a List',
      `apiVersion: v1\nkind: List\nitems: [{apiVersion: v1, kind: Secret, metadata: {name: login}}]\n${JOB}`,
    ],
  ] as const)('is read %s', ([, variant]) => expect(namesIn(variant)).toEqual(['login', 'chores']));

  test("Helm's words about a pulled chart are no document", () =>
    expect(check(`Pulled: example.com/app:1.0.0\nDigest: sha256:00\n${JOB}`).warnings).toEqual([]));

  const bomb = [...'abcdefghi'].map(
    (key, at, all) => `${key}: &${key} [${`${at ? `*${all[at - 1]}` : 1},`.repeat(9)}]`,
  );
  test.for(['"s3cret', '*s3cret', '!!int s3cret', `{${bomb.join(', ')}}`])(
    'an unreadable document is left out with a warning that does not quote it (%#)',
    (value) => {
      const { warnings } = check(JOB + secret(value));
      expect(warnings).toEqual([expect.stringMatching(/^file:13 .*this document is left out/)]);
      expect(warnings[0]).not.toContain('s3cret');
    },
  );

  test('a chart that is named crds has a manifest', () => {
    const sources = ['crds/templates/a.yaml', 'crds/charts/db/templates/b.yaml', 'crds/crds/c.yaml', 'crds/d.yaml'];
    const documents = readRendered(sources.map((it) => `---\n# Source: ${it}\n${secret('1').slice(4)}`).join(''));
    expect(documents.map(isInManifest)).toEqual([true, true, false, false]);
  });

  test.for([
    ['rendered', `COMPUTED VALUES:\nsteps: []\nMANIFEST:\n${JOB}`],
    ['rendered', `MANIFEST:\n${JOB}\nNOTES:\nsteps: log in\n`],
    ['values', 'kind: DaemonSet\nmetadata: {}\nchartsweep: {steps: [{prune: {}}]}'],
  ])('validate is not misled by a key of another form (%s, %#)', ([form, input]) => {
    expect(check(input).form).toBe(form);
  });

  test('every document of a file in crds/ stays out of the manifest', () => {
    const sources = ['app/crds/a.yaml', 'app/charts/db/crds/b.yaml', 'app/templates/crds/c.yaml'];
    const documents = readRendered(sources.map((it) => `---\n# Source: ${it}\n${secret('1')}${secret('2')}`).join(''));
    expect(documents.map((it) => crdFileOf(it)?.top)).toEqual([true, true, false, false, undefined, undefined]);
    expect(documents.filter(isInManifest)).toHaveLength(2);
  });

  test.concurrent.for([
    ['nothing', '', 'Did "helm template" fail?'],
    ['the echo of a failed render', '\n', 'Did "helm template" fail?'],
    ['the start of a document', '---\n# Source: a.yaml\n', 'Did "helm template" fail?'],
    ['a plan', 'steps: [{prune: {}}]', 'run --dry-run'],
    ['a chart with no steps', secret('s3cret'), 'has no chartsweep Job'],
    ['a Job that is cut short', JOB.slice(0, -9), 'stdin:1 (app/templates/job.yaml): a chartsweep Job cannot be read'],
    ['a bad plan', job({ steps: [{ prnue: {} }] }), 'Did you mean "prune"?'],
    ['another namespace', JOB.replace('"-n","shop"', '"-n","default"'), 'rendered for namespace default, not shop'],
    ['two releases', JOB + JOB.replace('"shop"', '"blog"'), 'several releases: shop/shop, shop/blog'],
    ['text that ends within a line', JOB + secret('s3cret').slice(0, -3), 'cut short: it ends in the middle of a line'],
    [
      'text that ends within an object',
      `${JOB}---\n# Source: a.yaml\napiVersion: v1\n`,
      'the last document seems cut short',
    ],
    ['text that Helm would not print', secret('"s3cret') + JOB, 'this is not the output of "helm template"'],
    [
      'hidden Secrets',
      `${JOB}---\n# Source: a.yaml\n# HIDDEN: The Secret output has been suppressed\n`,
      '--hide-secret',
    ],
    ['more than a release can hold', '#'.repeat(17 * 2 ** 20), 'limit of 16 MiB'],
  ])('a preview of %s exits 2 before it looks for a cluster', async ([, input, says]) => {
    const { stderr } = expectExit(await chartsweep(['preview', '-', '-n', 'shop'], { input, kubeconfig: false }), 2);
    expect(stderr).toContain(says);
    expect(stderr).not.toContain('s3cret');
  });

  test.concurrent.for([3, 4] as const)("validate counts the steps in Helm %i's output once", async (major) => {
    const steps = [
      { scaleDown: { names: ['api'] } },
      { restore: { always: true } },
      { events: ['rollout'], setMetadata: { resources: ['pods'], all: true, annotations: { cost: '$$(1)' } } },
    ];
    const { stdout: input } = await template({ steps }, { major });
    expect(check(input).plans).toMatchObject([{ steps: [{}, {}, { spec: steps[2].setMetadata }] }]);
    const result = await chartsweep(['validate', '-'], { input, kubeconfig: false });
    expect(result).toMatchObject({ code: 0, stdout: 'The rendered Jobs are valid: 3 steps.\n' });
  });
});

describe('values', () => {
  test("the manual's examples are valid, with no warning", () => {
    const examples = readdirSync(join(projectRoot, 'docs/examples')).filter((name) => name.endsWith('.yaml'));
    for (const path of ['test/demo/values.yaml', 'chart/values.yaml', ...examples.map((it) => `docs/examples/${it}`)])
      expect(check(projectFile(path)), path).toMatchObject({ form: 'values', warnings: [] });
  });

  test("plans are found under any alias and in subcharts, and other charts' steps are left alone", async () => {
    const input =
      'chores: {steps: [{prune: {}}]}\ndb: {chartsweep: {name: db, steps: [{restore: {}}]}}\ncanary: {steps: [{pause: 1}]}';
    const result = await chartsweep(['validate', '-'], { input, kubeconfig: false });
    expect(result).toMatchObject({ code: 0, stdout: 'The values are valid: 2 steps in 2 plans.\n' });
  });

  test.for([
    ['replicas: 2\nchartsweep:\n  steps:\n    - prnue: {}', 'file:4:7: chartsweep.steps[0].prnue: '],
    ['chartsweep: {steps: [{delete: {resources: [pods], all: true}}]}', 'needs "events"'],
    ['chartsweep: {steps: [{prune: {namespace: "{{ .Release.Name }}_x"}}]}', '"release-name_x"'],
    ['global: {ns: A}\nchartsweep: {steps: [{prune: {namespace: "{{ .Values.global.ns }}"}}]}', '"A"'],
    ['chartsweep: {steps: {prune: {}}}', 'chartsweep.steps: '],
    ['timeout: 5m\nsteps: [{prune: {}}]', 'timeout: '],
    ['chartsweep: {stpes: [{prune: {}}]}', 'Did you mean "steps"?'],
  ])('%j is a mistake', ([text, says]) => expect(() => check(text)).toThrow(says));

  test('a template that only Helm can work out is a warning', () => {
    const step = '{timeout: "{{ mul 2 3 }}s", scaleDown: {names: ["{{ .Release.Name | upper }}"]}}';
    expect(check(`chartsweep: {steps: [${step}, {restore: {}}]}`).warnings).toEqual([
      expect.stringContaining('Only Helm can work out "{{ mul 2 3 }}s"'),
    ]);
  });

  test.for([
    ['{scaleDown: {all: true}}', true],
    ['{scaleDown: {all: true}}, {restore: {}}', false],
    ['{scaleDown: {all: true}, events: [pre-install]}, {restore: {}}', false],
    ['{scaleDown: {all: true}, events: [pre-install]}, {restore: {}, events: [post-upgrade]}', true],
    ['{scaleDown: {all: true}}, {restore: {}, events: [failure]}', true],
    ['{scaleDown: {all: true, holder: a}}, {restore: {holder: b}}', true],
    ['{scaleDown: {all: true, holder: a}}, {restore: {}}', false],
    ['{scaleDown: {all: true}, events: [pre-delete]}', false],
  ] as const)('whether %s lacks a restore is %s', ([steps, lacks]) => {
    expect(check(`chartsweep: {steps: [${steps}]}`).warnings.join().includes('No restore follows')).toBe(lacks);
  });
});

test.for([
  ['resets a rendered field', { n: 0 }, { n: 2 }, { n: 2 }, { n: 2 }],
  ['leaves a field that it never rendered', { n: 0 }, { n: null }, { n: null }, { n: 0 }],
  ['removes a field that it no longer renders', { a: 1, b: 2 }, { a: 1 }, {}, { b: 2 }],
  [
    'keeps what was injected into a named item',
    [{ name: 'a', ca: 'x' }, { name: 'b' }, { name: 'sidecar' }],
    [{ name: 'a' }, { name: 'b' }],
    [{ name: 'a', port: 1 }],
    [{ name: 'a', ca: 'x', port: 1 }, { name: 'sidecar' }],
  ],
  ['replaces any other list', ['a', 'b'], ['a', 'b'], ['c'], ['c']],
] as const)("Helm's apply %s", ([, live, old, next, result]) => expect(merge(live, old, next)).toEqual(result));

test("Helm 3's apply changes only what the chart has changed in a custom resource", () => {
  expect(merge({ stop: true, size: 1 }, { stop: false, size: 1 }, { stop: false, size: 2 }, true)).toEqual({
    stop: true,
    size: 2,
  });
});
