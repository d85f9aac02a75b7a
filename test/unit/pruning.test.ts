import { expect, test } from 'vitest';
import { fullestValue, prunedFields, withoutDefaults } from '../../src/crds/losses.ts';
import { preferredVersionOf } from '../../src/crds/versions.ts';

const OPEN = { 'x-kubernetes-preserve-unknown-fields': true };
const EMBEDDED = { 'x-kubernetes-embedded-resource': true };
const having = (properties) => ({ type: 'object', properties });
const spec = (schema) => having({ spec: schema });

test.for([
  ['a renamed field', having({ a: {} }), having({ b: {} }), ['/spec/a']],
  ['an added field', having({ a: {} }), having({ a: {}, b: {} }), []],
  ['a field of an item', { items: having({ a: {} }) }, { items: having({ b: {} }) }, ['/spec/0/a']],
  ['a map that becomes fixed fields', { additionalProperties: {} }, having({ a: {} }), ['/spec/*']],
  ['fixed fields that become a map', having({ a: {} }), { additionalProperties: {} }, []],
  ['unknown fields that are no longer kept', OPEN, having({ a: {} }), ['/spec/*']],
  ['unknown fields that are now kept', having({ a: having({ b: {} }) }), OPEN, []],
  ['a field that is named like a method', having({ constructor: {} }), having({}), ['/spec/constructor']],
  ["an embedded resource's metadata", having({ metadata: {} }), EMBEDDED, []],
  ['a resource that is no longer one', EMBEDDED, having({ kind: {} }), ['/spec/apiVersion', '/spec/metadata']],
  [
    'an unknown field that gets fixed fields',
    OPEN,
    { ...OPEN, ...having({ db: having({ host: {} }) }) },
    ['/spec/db/*'],
  ],
  [
    'an unknown field that becomes a list',
    OPEN,
    { ...OPEN, ...having({ db: { items: having({}) } }) },
    ['/spec/db/0/*'],
  ],
  ['an unknown field that becomes a string', OPEN, { ...OPEN, ...having({ db: { type: 'string' } }) }, []],
  [
    "a map's key that gets fewer fields",
    { additionalProperties: having({ host: {}, port: {} }) },
    { ...OPEN, ...having({ db: having({ host: {} }) }) },
    ['/spec/db/port'],
  ],
])('what is lost with %s', ([, before, after, lost]) => {
  expect(prunedFields(fullestValue(spec(before), spec(after)), spec(after))).toEqual(lost);
  expect(prunedFields(fullestValue(spec(before), spec(before)), spec(before))).toEqual([]);
});

const tuning = { ...having({ mode: { default: 'fast' }, size: {} }), default: {} };

test.for([
  ['a default', { tuning: { mode: 'fast', size: 1 } }, { tuning: { size: 1 } }],
  ['a default that holds only defaults', { tuning: { mode: 'fast' } }, {}],
  ['another value', { tuning: { mode: 'slow' } }, { tuning: { mode: 'slow' } }],
  ["an item's default", { list: [{ mode: 'fast' }, { mode: 'slow' }] }, { list: [{}, { mode: 'slow' }] }],
  ['a field without a schema', { other: { mode: 'fast' } }, { other: { mode: 'fast' } }],
])('what the server could not fill in again, given %s', ([, value, rest]) => {
  expect(withoutDefaults(value, having({ tuning, list: { items: tuning } }))).toEqual(rest);
});

test('the preferred version is the served one that Kubernetes ranks first', () => {
  const ranked = ['v10', 'v2', 'v1', 'v11beta2', 'v10beta3', 'v3beta10', 'v3beta9', 'v12alpha1', 'foo1', 'foo10'];
  for (const [first, name] of ranked.entries()) {
    const versions = ranked.map((it, at) => ({ name: it, served: at >= first }));
    expect(preferredVersionOf({ versions })).toBe(name);
    expect(preferredVersionOf({ versions: versions.toReversed() })).toBe(name);
  }
});
