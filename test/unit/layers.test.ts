import { readdirSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from 'vitest';
import { BUILT_IN_TYPES } from '../../src/kube/built-in.ts';
import { actions } from '../../src/plan/schema.ts';
import { projectFile, projectRoot } from '../support/process.ts';

const folders = [...projectFile('docs/architecture.md').matchAll(/^\| `([\w-]+)\/` \|/gm)].map(([, name]) => name);
const sources = readdirSync(join(projectRoot, 'src'), { recursive: true }).filter((file) => file.endsWith('.ts'));
const folderOf = (file) => file.split('/')[0];

test('the architecture page lists every folder of the source', () => {
  expect(folders.toSorted()).toEqual([...new Set(sources.map(folderOf))].sort());
});

test('a folder imports only from those that the architecture page lists below it', () => {
  const imports = sources.flatMap((file) =>
    [...projectFile('src', file).matchAll(/(?:from |import\(?\s?)'(\.[^']*\.ts)'/g)].map(([, path]) => [
      file,
      join(dirname(file), path),
    ]),
  );
  const rowOf = (file) => folders.indexOf(folderOf(file));
  expect(imports.length).toBeGreaterThan(sources.length);
  expect(imports.filter(([from, to]) => rowOf(to) < rowOf(from))).toEqual([]);
});

test('the engine names no action and no resource type', () => {
  // "delete" is also a verb of Kubernetes.
  const names = [
    ...Object.keys(actions).filter((key) => key !== 'delete'),
    ...BUILT_IN_TYPES.flatMap((it) => [it.resource, it.kind]),
  ];
  const files = sources.filter((file) => folderOf(file) === 'engine');
  const named = files.flatMap((file) =>
    names.filter((name) => projectFile('src', file).includes(`'${name}'`)).map((name) => `${file}: ${name}`),
  );
  expect(files.length).toBeGreaterThan(5);
  expect(named).toEqual([]);
});
