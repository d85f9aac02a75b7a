import { gzipSync } from 'node:zlib';
import { expect, test } from 'vitest';
import { commandFor, planOf, renderScan } from '../../src/commands/scan/output.ts';
import { effectOf, trafficOf } from '../../src/commands/scan/webhooks.ts';
import { decodeRecord } from '../../src/helm/record.ts';
import { parsePlan } from '../../src/plan/plan.ts';
import { layouts } from '../support/layouts.ts';
import { run } from '../support/process.ts';
import { chartsweep } from '../support/program.ts';

const recordOf = (...documents: string[]) =>
  gzipSync(
    JSON.stringify({ name: 'shop', namespace: 'home', manifest: documents.map((it) => `---\n${it}\n`).join('') }),
  ).toString('base64');
const usual = (metadata: string, rest = '') =>
  `apiVersion: example.com/v1\nkind: Widget\nmetadata:\n${metadata}\n${rest}`;

const NEARLY_USUAL = [
  usual('  name: a'),
  usual('  # why\n\n    name: "a"\n    namespace: \'b\'', 'spec:\n  name: decoy\n  namespace: decoy'),
  usual('  labels:\n    name: decoy\n# why\n  name: a\n\n  namespace: b'),
  usual('  ownerReferences:\n  - kind: Decoy\n    name: decoy\n  name: a'),
  usual('  name: a\n  name: b'),
  usual('  name: a\n  namespace:'),
  usual('  name: a\n  namespace: null'),
  usual('  name: a\n  "namespace": b'),
  usual('  name: a # why\n  namespace: b'),
  usual('  name: a\n  <<: {namespace: b}'),
  usual('  generateName: a-'),
  usual('  name: a', 'kind: Gadget'),
  usual('  name: a', 'metadata:\n  name: b'),
  usual('  name: a', 'items: [{apiVersion: v1, kind: Pod, metadata: {name: b}}]'),
  usual('  name: a\n  namespace: b').replaceAll('\n', '\r\n'),
];

test('a quick look at a record finds the objects that the parser finds, in any layout', () => {
  const named = (entries) => entries.map(({ group = '', kind, namespace, name }) => [group, kind, namespace, name]);
  for (const document of [...NEARLY_USUAL, ...layouts(1, 500, ['a', 'b'])]) {
    const record = recordOf(usual('  name: first'), document);
    const content = decodeRecord(record);
    expect(named(content.skim()), document).toEqual(named(content.manifest().entries));
  }
});

const rule = (...resources: string[]) => ({ apiGroups: [''], operations: ['CREATE'], resources });
const service = { namespace: 'shop', name: 'hook', port: 443 };
const webhook = { name: 'a', clientConfig: { service }, rules: [rule('pods', 'services'), rule('secrets')] };

test.for([
  ['its name and CA bundle', { name: 'b', clientConfig: { service, caBundle: 'eA==' } }, true],
  ['the order of its rules', { rules: [rule('secrets'), rule('services', 'pods')] }, true],
  ['a rule', { rules: [rule('secrets')] }, false],
  ['its path', { clientConfig: { service: { ...service, path: '/v2' } } }, false],
  ['its port', { clientConfig: { service: { ...service, port: 8443 } } }, false],
  ['its objectSelector', { objectSelector: { matchLabels: { a: 'b' } } }, false],
  ['a match condition', { matchConditions: [{ name: 'a', expression: 'true' }] }, false],
])('a webhook that differs from another in %s is judged by what it sends and where', ([, difference, isDuplicate]) => {
  expect(trafficOf({ ...webhook, ...difference }) === trafficOf(webhook)).toBe(isDuplicate);
});

test('a dead webhook rejects requests only if it has rules and fails closed', () => {
  const [ignored, idle] = [
    { ...webhook, failurePolicy: 'Ignore' },
    { ...webhook, rules: [] },
  ];
  expect([[webhook], [ignored], [idle], [ignored, idle, webhook]].map((it) => effectOf(it).urgent)).toEqual([
    true,
    false,
    false,
    true,
  ]);
  expect(trafficOf(idle)).toBeUndefined();
});

const orphan = (name: string, planned = true, message = 'It is left over.') => ({
  ...{ group: '', kind: 'Role', namespace: 'shop', name, reason: 'orphaned', message, next: message },
  fix: { step: { prune: { release: 'shop', names: [name] } }, run: { namespace: 'shop' }, planned },
});
const stepsOf = (text: string) => parsePlan(Buffer.from(text), 'plan.yaml').steps;

test('more findings than a plan holds give a valid plan that says so', () => {
  const findings = Array.from({ length: 9000 }, (_, index) => orphan(`role-${index}`, index < 250));
  const text = planOf({ findings, warnings: [] }, {});
  expect(stepsOf(text)).toHaveLength(200);
  expect(text).toMatch(/no room for \d+ more findings/);
});

test('text from the cluster stays text in the plan, in a command and on the terminal', async () => {
  const odd = `it's $(x) "a": {b} #c`;
  const message = '\u001b[2J\n- delete: {resources: [pods], all: true}\u2028- restore: {}';
  const findings = [orphan(odd, true, message), orphan('no'), orphan('1.10'), orphan('left', false, message)];

  expect(stepsOf(planOf({ findings, warnings: [message] }, {})).map(({ spec }) => spec.names)).toEqual([
    [odd],
    ['no'],
    ['1.10'],
  ]);
  expect(renderScan({ findings, warnings: [message], releases: 1 }, {}, false)).toMatch(/^[ -~\n]*$/);
  const command = commandFor(findings[0], { context: 'my cluster' }).replace(
    ' chartsweep ',
    ` sh -c 'printenv CHARTSWEEP_PLAN; echo "# $5"' - `,
  );
  const { stdout } = await run('sh', ['-c', command]);
  expect(stepsOf(stdout)[0].spec.names).toEqual([odd]);
  expect(stdout).toContain('# my cluster');
});

test('only scan prints a plan', async () => {
  const { code, stderr } = await chartsweep(['holds', '-o', 'plan'], { kubeconfig: false });
  expect({ code, stderr }).toEqual({ code: 2, stderr: 'error: Only scan has "-o plan". Use text or json.\n' });
});
