// Files of CRDs, as people and tools save them, and what applyCRDs makes of a definition.
import { brotliCompressSync, gzipSync } from 'node:zlib';
import { dump } from 'js-yaml';
import { expect, test } from 'vitest';
import { definitionOf } from '../../src/change/writes/apply.ts';
import { wantedOf } from '../../src/crds/definitions.ts';
import { findDefinitions, MAX_BYTES } from '../../src/crds/files.ts';
import { manifestsIn } from '../../src/helm/manifest.ts';
import { type Definition, type DefinitionSpec, digestOf } from '../../src/resources/definition.ts';

const spec = {
  group: 'shop.test',
  scope: 'Namespaced',
  names: { kind: 'Order', plural: 'orders' },
  versions: [{ name: 'v1', served: true, storage: true, description: 'Größe — 大小' }],
};
const content = { metadata: { name: 'orders.shop.test' }, spec };
const crd = { apiVersion: 'apiextensions.k8s.io/v1', kind: 'CustomResourceDefinition', ...content };
const text = dump(crd);

type Files = Record<string, string | Buffer>;
const found = (files: Files) =>
  findDefinitions(Object.entries(files).map(([name, bytes]) => ({ name, read: async () => Buffer.from(bytes) })));

test.for<[string, Files]>([
  ['gzip', { 'a.yaml.gz': gzipSync(text) }],
  ['gzip files that were joined', { 'a.GZ': Buffer.concat([gzipSync(text), gzipSync(`---\n${text}`)]) }],
  ['Brotli', { 'a.yaml.br': brotliCompressSync(text) }],
  ['a byte order mark and CRLF', { 'a.yaml': `\ufeff---\n${text}`.replaceAll('\n', '\r\n') }],
  ['UTF-16', { 'a.yaml': Buffer.from(`\ufeff${text}---\n${text}`, 'utf16le') }],
  ['comments and empty documents', { 'a.yaml': `# Generated\n---\n--- # one\n${text}...\n---\n`, 'b.yaml': '' }],
  ['JSON with tabs', { 'a.json': JSON.stringify(crd, null, '\t') }],
  ['a List', { 'a.yaml': dump({ apiVersion: 'v1', kind: 'List', items: [crd] }) }],
  ["the server's own list", { 'a.json': JSON.stringify({ ...crd, kind: `${crd.kind}List`, items: [content] }) }],
  [
    'what kubectl get adds',
    { 'a.yaml': dump({ ...crd, metadata: { ...crd.metadata, uid: 'u', labels: null }, status: {} }) },
  ],
  ['a repeated key', { 'a.yaml': `kind: Other\n${text}` }],
  ['the same CRD in two files', { 'a.yaml': text, 'b.yaml': text }],
])('%s gives the plain definition', async ([, files]) => {
  const { definitions, others } = await found(files);
  expect([[...definitions.values()].map(definitionOf), others]).toEqual([[content], []]);
});

const laughs = Array.from({ length: 12 }, (_, at) => `a${at + 1}: &a${at + 1} [${Array(9).fill(`*a${at}`)}]`).join(
  '\n',
);

test.for<[string, Files, string]>([
  ['bad YAML', { 'a.yaml': `${text}---\na: b\n  c: d\n` }, `line ${text.split('\n').length + 2} is not valid YAML`],
  ['a Helm template', { 'a.yaml': `{{- if .Values.crds }}\n${text}{{- end }}\n` }, 'is not valid YAML'],
  ['a Git LFS pointer', { 'a.yaml': 'version https://git-lfs.github.com/spec/v1\nsize 5\n' }, 'has no kind'],
  ['plain text named .gz', { 'a.gz': text }, 'it is not valid gzip'],
  ['a cut .br', { 'a.br': brotliCompressSync(text).subarray(0, 40) }, 'it is not valid Brotli'],
  ['v1beta1', { 'a.yaml': text.replace('io/v1', 'io/v1beta1') }, 'apiVersion must be "apiextensions.k8s.io/v1"'],
  ['no scope', { 'a.yaml': text.replace(/ +scope.*/, '') }, 'in the CRD orders.shop.test, spec.scope is missing'],
  [
    'two definitions',
    { 'b.yaml': text, 'a.yaml': text.replace('Namespaced', 'Cluster') },
    'b.yaml has another definition',
  ],
  ['a file that unpacks too far', { 'a.gz': gzipSync(Buffer.alloc(MAX_BYTES + 1)) }, 'over the limit of 10 MiB'],
  [
    'files that are too large together',
    { 'b.yaml': text, 'a.yaml': Buffer.alloc(MAX_BYTES) },
    'over the limit of 10 MiB',
  ],
  [
    'too many values',
    { 'a.yaml': `[${'1,'.repeat(100_001)}]` },
    'at line 1 cannot be read: it has more than the limit',
  ],
  ['aliases that expand too far', { 'a.yaml': `a0: &a0 x\n${laughs}` }, 'expands to more than the limit'],
  ['too many documents', { 'a.yaml': '---\n'.repeat(5001) }, 'the limit of 5000 documents'],
  ['a cycle', { 'a.yaml': 'a: &a [*a]' }, 'is nested deeper than the limit'],
])('%s is refused, with the file and the cause', async ([, files, cause]) => {
  const error = await found(files).catch((thrown) => thrown);
  expect(error).toMatchObject({ reason: 'bad-file', message: expect.stringMatching(/^a\.\w+ cannot be used/) });
  expect(error.message).toContain(cause);
});

test('unquoted words mean what they mean to Helm', () => {
  const words = '[yes, off, 0644, 0x1F, 1_000, -7, 12:30, 2024-01-01, =, 1.5, ~, 9223372036854775807]';
  expect([...manifestsIn(Buffer.from(words))]).toEqual([
    [true, false, 420, 31, 1000, -7, '12:30', '2024-01-01', '=', 1.5, null, 9223372036854775807n],
  ]);
});

const withSchema = (schema: object) => ({ ...spec, versions: [{ name: 'v1', schema }] }) as DefinitionSpec;

test.for<[object, object, boolean]>([
  [{ nullable: false, required: [], description: '', properties: {}, default: null }, {}, true],
  [{ properties: { default: { nullable: false } } }, { properties: { default: {} } }, true],
  [{ default: false }, {}, false],
  [{ default: { size: 0 } }, { default: {} }, false],
  [{ minimum: 0 }, {}, false],
  [{ maxItems: 0 }, {}, false],
  [{ additionalProperties: false }, {}, false],
  [{ subresources: { status: {} } }, { subresources: {} }, false],
  [{ properties: { properties: {} } }, { properties: {} }, false],
  [{ enum: ['a', ''] }, { enum: ['a'] }, false],
])('%j is stored as %j: %s', ([one, other, same]) => {
  expect(digestOf(withSchema(one)) === digestOf(withSchema(other))).toBe(same);
});

test('what the file lacks stays only if someone other than its installer has set it', () => {
  const conversion = { strategy: 'Webhook', webhook: { clientConfig: { url: 'https://convert.test' } } };
  const added = { names: { ...spec.names, shortNames: ['o'] }, conversion };
  const fields = { 'f:names': { 'f:shortNames': {} }, 'f:conversion': { 'f:strategy': {} } };
  const wanted = (owned: object, own = {}) => {
    const metadata = { managedFields: [{ fieldsV1: { 'f:spec': { ...fields, ...owned } } }] };
    const live = { metadata, spec: { ...spec, ...added, preserveUnknownFields: true } };
    return wantedOf({ ...content, spec: { ...spec, ...own } } as Definition, live as Definition).spec;
  };
  expect(wanted({})).toMatchObject({ ...added, preserveUnknownFields: true });
  expect(wanted({}, { conversion: { strategy: 'None' } }).conversion).toEqual({ strategy: 'None' });
  expect(wanted({ 'f:group': {} })).toEqual({
    ...spec,
    names: { ...spec.names, singular: 'order', listKind: 'OrderList' },
    conversion: { strategy: 'None' },
    preserveUnknownFields: true,
  });
});
