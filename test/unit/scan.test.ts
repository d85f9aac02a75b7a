import { gzipSync } from 'node:zlib';
import { expect, test } from 'vitest';
import { effectOf, trafficOf } from '../../src/commands/scan/webhooks.ts';
import { decodeRecord } from '../../src/helm/record.ts';
import { layouts } from '../support/layouts.ts';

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

test('a manifest that is read for some names has the same objects, and doubts each document that may have one', () => {
  for (const document of [...NEARLY_USUAL, ...layouts(2, 100, ['a', 'b'])]) {
    const content = decodeRecord(recordOf(usual('  name: first'), document));
    expect(content.manifest(['unmentioned']).entries, document).toEqual(content.manifest().entries);
  }
  const broken = (name: string) => usual(`  name: ${name}`, 'spec: [');
  const { unread } = decodeRecord(recordOf(usual('  name: first'), broken('other'), broken('old'))).manifest(['old']);
  expect(unread.map(({ number }) => number)).toEqual([3]);
  expect(() => decodeRecord(recordOf(broken('other'))).manifest(['old'])).toThrow('no readable object');
});

test.for([
  ['two words', usual('  name: two\n    words')],
  ['secondone', usual('  name: decoy\n  "na\\x6de": !!binary |\n    c2Vjb2\n    5kb25l')],
  ['job-x7k2p', usual('  name: list', '"items":\n- {apiVersion: v1, kind: Pod, metadata: {generateName: job-}}')],
])('a manifest that is read for the name %s has it, however it is spelled', ([name, document]) => {
  const content = decodeRecord(recordOf(usual('  name: first'), document));
  expect(content.manifest([name])).toEqual(content.manifest());
  expect(content.manifest().unread).toEqual([]);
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
