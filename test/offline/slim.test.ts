import { join } from 'node:path';
import { build } from 'esbuild';
import { expect, test } from 'vitest';
import { FORMAT, slim } from '../../scripts/slim.mjs';
import { tempDir } from '../support/cleanup.ts';

/** Bundles this text as a file of a library whose imports are stubbed. None of what it imports is installed there. */
function bundle(text: string) {
  const file = 'node_modules/@kubernetes/client-node/dist/config.js';
  const entryPoints = [join(tempDir({ [file]: text }), file)];
  return build({ ...FORMAT, entryPoints, logLevel: 'silent', plugins: [slim] });
}

test.for([
  ['./gen/index.js', 'createConfiguration'],
  ['node-fetch', 'Headers'],
  ['js-yaml', 'load'],
  ['jsonpath-plus', 'JSONPath'],
  ['openid-client', 'discovery'],
  ['worker_threads', 'isMainThread'],
  ['socks-proxy-agent', 'SocksProxyAgent'],
  ['node:child_process', 'spawn'],
])('a name that the stub of %s lacks fails the build, and %s does not', async ([path, name]) => {
  expect((await bundle(`import { ${name} } from '${path}'; ${name}();`)).errors).toEqual([]);
  await expect(bundle(`import { other } from '${path}'; other();`)).rejects.toThrow(/No matching export .* "other"/);
  await expect(bundle(`import * as all from '${path}'; all.other();`)).rejects.toThrow(
    /"other" will always be undefined/,
  );
});
