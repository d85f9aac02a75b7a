// An esbuild plugin for a flaw in Node 20. Where a literal begins with a spread and then adds a key, as in
// `{ ...ref, outcome }`, V8 gives each such object a hidden class of its own. That costs 300 bytes an object, and slows
// all code that reads it. A literal that begins with an empty spread takes another path, and its objects share one class.
// Later versions of Node have no such flaw, and that path is a little slower there, so a build by them goes without.
import { readFile } from 'node:fs/promises';
import { resolve, sep } from 'node:path';

/** esbuild would drop `...null`, but keeps `...[]`. */
export const withEmptySpreads = (source, empty = '[]') => source.replace(/\{(?=\s*\.\.\.[\w(])/g, `{ ...${empty},`);

export const sharedClasses = {
  name: 'shared-classes',
  setup(bundler) {
    bundler.onLoad({ filter: /\.ts$/ }, async ({ path }) =>
      path.startsWith(resolve('src') + sep)
        ? { contents: withEmptySpreads(await readFile(path, 'utf8')), loader: 'ts' }
        : undefined,
    );
  },
};
