import { expect, test } from 'vitest';
import { GLOBAL_OPTIONS } from '../../src/commands/common/options.ts';
import { regroup } from '../../src/commands/helm/arguments.ts';
import { PREVIEW_OPTIONS } from '../../src/commands/preview/options.ts';

const regrouped = (line: string) => regroup(line.split(' '), [...GLOBAL_OPTIONS, ...PREVIEW_OPTIONS]).join(' ');

test.for([
  ['preview -f a.yaml shop --set a=b ./shop -i', 'preview -- shop ./shop --values=a.yaml --set=a=b --install'],
  [
    '-o json preview shop ./shop -fa.yaml --version 1.2.3',
    'preview --output=json -- shop ./shop --values=a.yaml --version=1.2.3',
  ],
  [
    'preview shop ./shop --force --take-ownership=true --no-hooks=false',
    'preview --force-replace --take-ownership -- shop ./shop',
  ],
  ['preview shop ./shop --server-side false --wait=legacy', 'preview --server-side=false -- shop ./shop --wait=legacy'],
  [
    'preview shop ./shop --description --timeout --set x=false',
    'preview -- shop ./shop --description=--timeout --set=x=false',
  ],
  ['preview shop ./shop --dry-run=none --dry-run=false --dry-run --hide-secret', 'preview -- shop ./shop'],
  ['preview shop ./shop -if a.yaml', 'preview -- shop ./shop --install --values=a.yaml'],
  ['preview shop ./shop -o table --timeout 0', 'preview --output=text -- shop ./shop --timeout=0'],
  ['preview shop ./shop -oyaml --timeout=200h', 'preview --output=json -- shop ./shop --timeout=200h'],
  ['preview shop ./shop --timeout 10m', 'preview --timeout=10m -- shop ./shop'],
  ['preview shop ./shop --no-hooks=1 --force=False --install=T', 'preview --no-hooks -- shop ./shop --install'],
  ['--version', '--version'],
  ['preview - --release shop', 'preview - --release shop'],
  ['undo abc --dry-run --confirm 123', 'undo abc --dry-run --confirm 123'],
])('"%s" is read as "%s"', ([line, expected]) => {
  expect(regrouped(line)).toBe(expected);
});

test.for([
  ['preview shop ./shop --description', '--description needs a value'],
  ['preview shop ./shop --new-flag value', 'was given: shop ./shop value'],
])('"%s" is a mistake', ([line, message]) => {
  expect(() => regrouped(line)).toThrow(message);
});
