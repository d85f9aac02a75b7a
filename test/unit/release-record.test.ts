import { gzipSync } from 'node:zlib';
import fc from 'fast-check';
import { dump } from 'js-yaml';
import { expect, test } from 'vitest';
import { decodeRecord } from '../../src/helm/record.ts';

const seeded = { seed: 20_240_611, numRuns: 300 };

const encode = (json: string) => gzipSync(json).toString('base64');
const readManifest = (encoded: string) => decodeRecord(encoded).manifest();
const record = (manifest: string) => encode(JSON.stringify({ name: 'app', manifest }));
const entriesOf = (encoded: string) => {
  const { entries, unread } = readManifest(encoded);
  expect(unread).toEqual([]);
  return entries;
};
const HEAD = 'kind: Deployment\nmetadata:\n  name: web\n';

test.for(
  Object.entries({
    'empty documents': `---\n# Source: a\n---\n${HEAD}--- # end\n{}\n`,
    'duplicate keys': `kind: Service\n${HEAD}`,
    'CRLF line ends': `---\nspec:\n  a: b\n${HEAD}---\n`.replaceAll('\n', '\r\n'),
    'a marker inside a value': `data:\n  a: |\n    ---\n    kind: Other\n  b: x\\n--- y\n${HEAD}`,
    'flow YAML that only Helm accepts': `${HEAD}spec:\n  args: [\n  "a",\n  ]\n  text: "two\n  lines"\n`,
    'the same in its head': `${HEAD}  finalizers: [\n  "a",\n  ]\n  note: "two\n  lines"\n`,
    'an anchor in the body': 'spec:\n  a: &name web\nkind: Deployment\nmetadata:\n  name: *name\n',
    'a merge key': 'kind: Deployment\nmetadata:\n  <<: {name: web}\n',
    'a typed list': 'kind: DeploymentList\nitems:\n- metadata: {name: web}\n',
    'a body that ends at the margin': `spec: {\n  "a": 1\n}\n${HEAD}`,
    'a quoted value with a line that reads as its kind': `${HEAD}spec:\n  a: "b\nkind: Settings"\n`,
    'a thousand such lines': `${HEAD}spec:\n  a: '${'"kind": it\'\'s\n'.repeat(1000)}'\n`,
    'a long list at the margin': `${HEAD}spec:\n  a: [\n${'b,\n'.repeat(1000)}]\n`,
    'a standard tag': `${HEAD}immutable: !!bool false\n`,
    'an unknown tag': `${HEAD}  a: !!string x\n`,
    'comments with no space before them': `${HEAD}  a: "b"# why\n  c: [d]# why\n  e: |# why\n    f\n`,
    'an escaped apostrophe': `${HEAD}  a: "it\\'s"\n`,
    'a lone dash in brackets': `${HEAD}  args: [cat, -]\n`,
    'tabs around brackets': `${HEAD}spec:\t[\n\ta]\n`,
    'a block scalar whose header is level with its key': 'kind: Deployment\nmetadata:\n  name:\n  |-\n    web\n',
    'a merge after the key that it replaces': 'kind: Deployment\nmetadata: {name: a, <<: [{name: web}, {name: b}]}\n',
    'a quoted <<, which does not merge': `${HEAD}  "<<": {name: other}\n`,
    'a repeated mapping, which replaces the first whole': `metadata: {namespace: other}\n${HEAD}`,
    'keys in another case': `${HEAD}  Name: other\nKind: Secret\n`,
    'an alias as a key': 'a: &key name\nkind: Deployment\nmetadata:\n  *key: web\n',
    'a null namespace': `${HEAD}  namespace: ~\n`,
    'the line breaks of YAML 1.1': 'kind: Secret # a\x85kind: Deployment # b\u2028metadata:\u2029  name: web\r',
    'text after its end': `${HEAD}...\nkind: Secret\nmetadata: {name: [\n`,
  }),
)('a manifest with %s is read', ([, manifest]) => {
  expect(entriesOf(record(manifest))).toEqual([{ kind: 'Deployment', name: 'web' }]);
});

test('an object has the group of its apiVersion, or of its list', () => {
  const versions = ['apiVersion: v1\n', 'apiVersion: apps/v1\n', ''].map((version) => `---\n${version}${HEAD}`);
  const list = '---\n{apiVersion: a.io/v1, kind: RouteList, items: [{metadata: {name: web}}]}\n';
  expect(entriesOf(record(versions.join('') + list)).map(({ group }) => group)).toEqual([
    '',
    'apps',
    undefined,
    'a.io',
  ]);
});

const MANY = 60_000;

test.for(
  Object.entries({
    'nested entries': `  a:\n${'    - b: "c, d"\n      e:\n      - - |\n          f: g\n      - [h,\n        i]\n'.repeat(MANY / 8)}`,
    'a block scalar': `  a: |\n${'    "b": [c,\n'.repeat(MANY)}`,
    'one long line in quotes': `  a: "${'\\"b\\": c, '.repeat(MANY)}"\n`,
    'quoted lines at the margin': `  a: '\n${'kind: Other\n'.repeat(MANY)}'\n`,
  }),
)('a long body of %s hides nothing before or after it', ([, body]) => {
  const manifest = `kind: Secret\nmetadata: &m {name: web}\nspec:\n${body}kind: Deployment\nmetadata: *m\n`;
  expect(entriesOf(record(manifest))).toEqual([{ kind: 'Deployment', name: 'web' }]);
});

test.for(
  Object.entries({
    'broken YAML': 'kind: [odd',
    'no name': 'kind: Secret\nMetadata: {name: odd}',
    'a key that parsers read differently': 'kind: Secret\nmetadata: {name: a, ?name: odd}',
    'an anchor that parsers read differently': 'kind: Secret\nmetadata:\n  name: &a:odd b',
    'a separator that hides a line': '--- # a\rkind: Secret\nmetadata: {name: odd}',
    'a body too dense to parse': `kind: Secret\nmetadata: {name: odd}\nspec: [${'a,'.repeat(4 * MANY)}]`,
    'a colon that parsers read differently': 'kind: Role\nmetadata: {name: odd, name:}',
    'a merge that parsers read differently': 'kind: Secret\nmetadata: {name: a, ! << : {name: odd}}',
    'a list that holds itself': '&odd {kind: List, items: [*odd, *odd]}',
    'merges that multiply': `a: &odd {${Array.from({ length: 1000 }, (_, at) => `k${at}: a`)}}\n${'<<: *odd\n'.repeat(1000)}`,
    'a very long name': `kind: Role\nmetadata: {name: ${'odd'.repeat(200)}}`,
    'a name with escapes': 'name: ["\\x6f\\\n  d\\u0064"',
    'a name in base64': `name: [!!binary "${btoa('odd')}"`,
  }),
)('a document with %s is not read, and mentions its names', ([, document]) => {
  const { entries, unread } = readManifest(record(`${HEAD}${document.startsWith('---') ? '' : '---\n'}${document}\n`));
  expect(entries).toEqual([{ kind: 'Deployment', name: 'web' }]);
  expect(unread).toMatchObject([{ number: 2, cause: expect.not.stringContaining('odd') }]);
  expect(['odd', 'web'].map((name) => unread[0].mentions(name))).toEqual([true, false]);
});

test('a manifest in which no object can be read is refused', () => {
  expect(() => readManifest(record('kind: [odd'))).toThrow(SyntaxError);
});

test('a chart that renders nothing has no objects, and anything else with no manifest is no release', () => {
  expect(entriesOf(encode('{"name":"app"}'))).toEqual([]);
  for (const json of ['', '{}', '[]', 'null', '{"name":"app","manifest":7}', '{"chart":{"name":"a","manifest":""}}']) {
    expect(() => readManifest(encode(json)), json).toThrow(SyntaxError);
  }
});

const name = fc.oneof(fc.stringMatching(/^[a-z0-9]{1,8}$/), fc.constantFrom('null', 'true', '1.10', '010'));
const entry = fc.record({
  kind: fc.constantFrom('Deployment', 'Secret'),
  name,
  namespace: fc.option(name, { nil: undefined }),
});
const tricky = fc.string({
  unit: fc.constantFrom('\n', '---', '\\', 'n', '"', '{', ']', ',', ' ', 'é', 'manifest', ':'),
});
const document = fc.record({ entry, text: tricky, style: fc.constantFrom('block', 'json', 'list') });

const release = fc
  .tuple(fc.array(document), fc.jsonValue(), tricky, fc.nat(2))
  .map(([documents, values, notes, indent]) => {
    const texts = documents.map(({ entry: { kind, ...metadata }, text, style }) => {
      const json = JSON.stringify({ data: { text, password: 's3cret' }, kind, metadata });
      if (style === 'json') return `${json}\n`;
      return dump(style === 'list' ? { kind: 'List', items: [JSON.parse(json)] } : JSON.parse(json));
    });
    const manifest = texts.map((text) => `---\n# Source: app/templates/a.yaml\n${text}`).join('');
    const content = { name: 'app', info: { notes }, config: { values }, manifest, hooks: [{ manifest: HEAD }] };
    return { json: JSON.stringify(content, null, indent), entries: documents.map((it) => it.entry) };
  });

test('every object of the manifest is found, and nothing else, compressed or not', () => {
  fc.assert(
    fc.property(release, ({ json, entries }) => {
      expect(entriesOf(encode(json))).toEqual(entries);
      expect(entriesOf(Buffer.from(json).toString('base64'))).toEqual(entries);
    }),
    seeded,
  );
});

test('a record that is cut short is refused, and never read as a smaller release', () => {
  fc.assert(
    fc.property(release, fc.nat(), ({ json }, at) => {
      const packed = gzipSync(json);
      expect(() => readManifest(encode(json.slice(0, at % json.length)))).toThrow(SyntaxError);
      expect(() => readManifest(packed.subarray(0, at % packed.length).toString('base64'))).toThrow(SyntaxError);
    }),
    seeded,
  );
});

test('no error quotes the record', () => {
  fc.assert(
    fc.property(release, fc.nat(), tricky, ({ json }, at, scrap) => {
      const damaged = `${json.slice(0, at % json.length)}${scrap}s3cret${json.slice(at % json.length)}`;
      try {
        expect(JSON.stringify(readManifest(encode(damaged)).unread)).not.toContain('s3cret');
      } catch (error) {
        expect(error).toBeInstanceOf(SyntaxError);
        expect(String(error)).not.toContain('s3cret');
      }
    }),
    seeded,
  );
});

test('a long document with an early mistake protects the names in it', () => {
  const broken = `kind: Deployment\nmetadata:\n  name: other\nspec: ]\n${'  - a\n'.repeat(60_000)}`;
  const { entries, unread } = readManifest(record(`${HEAD}---\n${broken}`));
  expect(entries).toMatchObject([{ name: 'web' }]);
  expect(unread.map((it) => [it.mentions('other'), it.mentions('absent')])).toEqual([[true, false]]);
});

test('a record gives whole objects, as Helm reads them', () => {
  const body = 'spec: {mode: 0644, a: 1, <<: {a: 2}, b: <<, c: [<<], d: !own 1, e: !!binary YQ==, f: !own {g: on}}\n';
  const content = decodeRecord(record(`${HEAD}${body}---\nkind: Secret\nmetadata: {name: other}\n`));
  expect(content.objects().map(({ kind }) => kind)).toEqual(['Deployment', 'Secret']);
  expect(content.objects((text) => text.includes('web'))).toMatchObject([
    { spec: { mode: 420, a: 2, b: '<<', c: ['<<'], d: '1', e: 'a', f: { g: true } } },
  ]);
});

test.for([
  ['{"apply_method":"ssa"}', 'ssa'],
  ['{"apply_method":"csa"}', 'csa'],
  ['{}', 'csa'],
])('the record %s was applied by %s', ([json, method]) => {
  expect(decodeRecord(encode(json)).applyMethod()).toBe(method);
});

test.for(['name: shop\n    readers', 'name: shop\n\n   readers'])('a skim reads the whole of %j', (name) => {
  const text = `apiVersion: rbac.authorization.k8s.io/v1\nkind: Role\nmetadata:\n  ${name}\n  labels:\n    name: a\n`;
  const skimmed = decodeRecord(record(text)).skim();
  expect(skimmed).toEqual(readManifest(record(text)).entries);
  expect(skimmed[0].name).toMatch(/^shop\sreaders$/);
});
