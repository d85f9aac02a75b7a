// V8 would parse and compile the bundle at each start, which takes a fifth of a short run. So the build does that once,
// and leaves the bytecode beside the program. Without that file, or under another Node, the program starts from its source.
import { createHash } from 'node:crypto';
import { setFlagsFromString } from 'node:v8';
import { Script } from 'node:vm';

/** What stack traces call the program. */
const filename = 'chartsweep.cjs';

/** V8 itself checks little more than the source's length, so the name has all that the bytecode depends on. */
const cacheNameOf = (digest) => `${[digest, process.version, process.platform, process.arch].join('-')}.cache`;

function bytecodeOf(source) {
  // Otherwise each function is compiled at its first call. The cache records the flags, so they are put back first.
  setFlagsFromString('--no-lazy');
  const script = new Script(source, { filename });
  setFlagsFromString('--lazy');
  return script.createCachedData();
}

/** The program's text, which carries the bundle as a string, and its cache. */
export function programOf(bundle) {
  const source = `(function (require) {${bundle}\n})`;
  const digest = createHash('sha256').update(source).digest('hex').slice(0, 12);
  const text = `#!/usr/bin/env node
const { existsSync, readFileSync } = require('node:fs');
const { Script } = require('node:vm');
const cache = __dirname + '/' + (${cacheNameOf})('${digest}');
new Script(${JSON.stringify(source)}, {
  filename: '${filename}',
  cachedData: existsSync(cache) ? readFileSync(cache) : undefined,
}).runInThisContext()(require);
`;
  return { text, cacheName: cacheNameOf(digest), cache: bytecodeOf(source) };
}
