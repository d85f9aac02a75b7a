// test/fixtures/state/redefined-v1.json is a backup's item for a CRD. Every later build must still undo it.
import { expect, test } from 'vitest';
import { redefinedText } from '../../src/backup/saving.ts';
import { type Apply, definitionOf } from '../../src/change/writes/apply.ts';
import { redefine } from '../../src/commands/undo/revert.ts';
import { redefinition } from '../../src/crds/definitions.ts';
import { builtIn, CRDS } from '../../src/kube/built-in.ts';
import type { Reader } from '../../src/kube/client.ts';
import type { Definition } from '../../src/resources/definition.ts';
import { projectFile } from '../support/process.ts';

const name = 'orders.shop.test';
const edition = (label: string, schema: object): Definition => ({
  metadata: { name, uid: 'uid', resourceVersion: '1', labels: { edition: label } },
  spec: {
    group: 'shop.test',
    scope: 'Namespaced',
    names: { kind: 'Order', plural: 'orders' },
    versions: [{ name: 'v1', served: true, storage: true, ...{ schema: { openAPIV3Schema: schema } } }],
  },
});
const before = edition('1', { type: 'object' });
const after = edition('2', { type: 'object', nullable: false, properties: { size: { type: 'integer', minimum: 0 } } });

const saved = () => JSON.parse(projectFile('test/fixtures/state/redefined-v1.json'));
const reader = { get: async () => after, may: async () => true, list: async () => [] } as unknown as Reader;

test('a definition is saved as the fixture has it', () => {
  const type = builtIn(CRDS);
  const change = redefinition(type, before, { name, labels: after.metadata.labels, spec: after.spec }, 'outdated');
  const text = redefinedText(type, { object: before, text: JSON.stringify(before) }, change?.write as Apply);
  expect(JSON.parse(text)).toEqual(saved());
});

test('the fixture brings the earlier definition back', async () => {
  const reversal = await redefine(reader, saved());
  expect('change' in reversal && definitionOf(reversal.change.write as Apply)).toMatchObject({
    metadata: { labels: { edition: '1' } },
    spec: before.spec,
  });
});

test('an unknown version is refused', async () => {
  expect(await redefine(reader, { ...saved(), redefined: { version: 2 } })).toMatchObject({
    finding: { outcome: 'refused', reason: 'unknown-format' },
  });
});
