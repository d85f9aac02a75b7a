import { expect, test } from 'vitest';
import { movedTo, sharingFields } from '../../src/kube/managed-fields.ts';

const entry = (apiVersion, fieldsV1, more = {}) => ({
  manager: 'op',
  operation: 'Update',
  apiVersion,
  fieldsV1,
  ...more,
});

test.for([
  [{ 'f:a': {} }, { 'f:b': {} }, { 'f:a': {}, 'f:b': {} }],
  [{ 'f:a': {} }, { 'f:a': {} }, { 'f:a': {} }],
  [{ 'f:a': {} }, { 'f:a': { 'f:b': {} } }, { 'f:a': { '.': {}, 'f:b': {} } }],
  [{ 'f:a': { '.': {}, 'f:b': {} } }, { 'f:a': {} }, { 'f:a': { '.': {}, 'f:b': {} } }],
  [{ 'f:a': { 'f:b': {} } }, { 'f:a': { 'f:c': {} } }, { 'f:a': { 'f:b': {}, 'f:c': {} } }],
])("a writer's fields %j and %j become one entry, with the later time", ([old, current, both]) => {
  const entries = [entry('g/v1', old, { time: '2026-02' }), entry('g/v2', current, { time: '2026-01' })];
  expect(movedTo('g/v2', ['g/v1'], entries)).toEqual([entry('g/v2', both, { time: '2026-02' })]);
});

test('entries of another version, operation or subresource stay apart', () => {
  const fields = { 'f:a': {} };
  const others = [
    entry('g/v3', fields),
    entry('g/v2', fields, { operation: 'Apply' }),
    entry('g/v2', fields, { subresource: 'status' }),
  ];
  expect(movedTo('g/v2', ['g/v1'], [entry('g/v1', fields), ...others])).toEqual([entry('g/v2', fields), ...others]);
  expect(movedTo('g/v2', ['g/v1'], others)).toBeUndefined();
});

test('objects share a set of fields only where it is equal, and read as before', () => {
  const owning = (field) => ({ metadata: { managedFields: [entry('v1', { 'f:data': { [field]: {} } })] } });
  const objects = ['f:a', 'f:a', 'f:b'].map(owning);
  objects.forEach(sharingFields());
  const [first, same, other] = objects.map(({ metadata }) => metadata.managedFields[0].fieldsV1);
  expect([same === first, other === first]).toEqual([true, false]);
  expect(objects).toEqual(['f:a', 'f:a', 'f:b'].map(owning));
});
