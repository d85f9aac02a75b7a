// V8 would parse and compile the bundle at each start, which takes a fifth of a short run. So the build does that once,
// and leaves the bytecode beside the program. Without that file, or under another Node, the program starts from its source.
//
// V8 checks little of a cache, and crashes on a damaged one. So the file is named for the source and for Node, and ends
// in a checksum of ten digits.
import { hash } from 'node:crypto';
import { setFlagsFromString } from 'node:v8';
import { Script } from 'node:vm';
import { crc32 } from 'node:zlib';

/** What stack traces call the program. */
const filename = 'chartsweep.cjs';

function cacheOf(source) {
  // Otherwise each function is compiled at its first call. The cache records the flags, so they are put back first.
  setFlagsFromString('--no-lazy');
  const script = new Script(source, { filename });
  setFlagsFromString('--lazy');
  const bytecode = script.createCachedData();
  return Buffer.concat([bytecode, Buffer.from(String(crc32(bytecode)).padStart(10, '0'))]);
}

/** The program's text, which carries the bundle as a string, and its cache. */
export function programOf(bundle) {
  const source = `(function (require) {${bundle}\n})`;
  const digest = hash('sha256', source).slice(0, 12);
  const text = `#!/usr/bin/env node
const { existsSync, readFileSync } = require('node:fs');
const { Script } = require('node:vm');
const { crc32 } = require('node:zlib');
const path = [__dirname + '/${digest}', process.version, process.platform, process.arch].join('-') + '.cache';
const cache = existsSync(path) && readFileSync(path);
const isWhole = cache.length > 10 && Number(cache.subarray(-10)) === crc32(cache.subarray(0, -10));
const options = { filename: '${filename}', cachedData: isWhole ? cache.subarray(0, -10) : undefined };
new Script(${JSON.stringify(source)}, options).runInThisContext()(require);
`;
  const cacheName = `${[digest, process.version, process.platform, process.arch].join('-')}.cache`;
  return { text, cacheName, cache: cacheOf(source) };
}
