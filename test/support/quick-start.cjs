// Runs a bundle from its compiled form, which is made on first use: quick-start.cjs PROGRAM ARGS...
// The tests start the program thousands of times, and parsing it would be a quarter of each run.
const { hash } = require('node:crypto');
const { existsSync, mkdirSync, readFileSync, renameSync, writeFileSync } = require('node:fs');
const { dirname, join } = require('node:path');
const { setFlagsFromString } = require('node:v8');
const { Script } = require('node:vm');

process.argv.splice(1, 1);
const filename = process.argv[1];
const bundle = readFileSync(filename);
const source = `(function (exports, require, module) {${bundle.toString().replace(/^#!/, '//')}\n})`;

// V8 checks only the length of the source, so the name has to stand for all of it.
const compiled = join(__dirname, '../../node_modules/.cache/quick-start', `${process.version}-${hash('sha1', bundle)}`);

if (!existsSync(compiled)) {
  // Otherwise the functions' bodies would be left out.
  setFlagsFromString('--no-lazy');
  const script = new Script(source, { filename });
  setFlagsFromString('--lazy');
  mkdirSync(dirname(compiled), { recursive: true });
  writeFileSync(`${compiled}.${process.pid}`, script.createCachedData());
  renameSync(`${compiled}.${process.pid}`, compiled);
}

new Script(source, { filename, cachedData: readFileSync(compiled) }).runInThisContext()(exports, require, module);
