import { gzipSync } from 'node:zlib';
import fc from 'fast-check';
import { dump } from 'js-yaml';
import { expect, test } from 'vitest';
import { readManifest } from '../../src/helm/record.ts';

const seeded = { seed: 20_240_611, numRuns: 300 };

const encode = (json: string) => gzipSync(json).toString('base64');
const record = (manifest: string) => encode(JSON.stringify({ name: 'app', manifest }));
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
  }),
)('a manifest with %s is read', ([, manifest]) => {
  expect(readManifest(record(manifest))).toEqual([{ kind: 'Deployment', name: 'web' }]);
});

test('a chart that renders nothing has no objects, and anything else with no manifest is no release', () => {
  expect(readManifest(encode('{"name":"app"}'))).toEqual([]);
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
      expect(readManifest(encode(json))).toEqual(entries);
      expect(readManifest(Buffer.from(json).toString('base64'))).toEqual(entries);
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
        expect(readManifest(encode(damaged))).toBeInstanceOf(Array);
      } catch (error) {
        expect(error).toBeInstanceOf(SyntaxError);
        expect(String(error)).not.toContain('s3cret');
      }
    }),
    seeded,
  );
});
