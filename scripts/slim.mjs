// An esbuild plugin that keeps what chartsweep's libraries seldom or never use out of its start-up.
// Each stub is an ES module, so a library that imports a name which its stub lacks fails the build.
import { createRequire } from 'node:module';
import { dirname } from 'node:path';
import { build } from 'esbuild';
import { sharedClasses } from './spread.mjs';

// system-ca reads the stores of macOS and Windows through native modules, which cannot be bundled.
const NATIVE = ['@mongodb-js/macos-export-certificate-and-key', 'win-export-certificate-and-key'];

export const FORMAT = {
  external: NATIVE,
  bundle: true,
  platform: 'node',
  target: 'node20',
  format: 'cjs',
  // The program is run as a `vm.Script`, which has `require` but no `import()`.
  supported: { 'dynamic-import': false },
  minify: true,
  write: false,
};

const here = createRequire(import.meta.url);

/** A module with these functions or classes of a library. That is bundled as text, so V8 parses it only on first use. */
async function onFirstUse(library, names, importer = here.resolve('../package.json')) {
  const stdin = { contents: `export { ${names} } from '${library}';`, resolveDir: dirname(importer) };
  const [{ text }] = (await build({ ...FORMAT, stdin })).outputFiles;
  const exports = names.map(
    (name) => `export function ${name}(...args) {
      return new.target ? new (load().${name})(...args) : load().${name}(...args); }`,
  );
  return `const inner = {};
    function load() {
      if (!inner.exports) new Function('module', 'require', ${JSON.stringify(text)})(inner, require);
      return inner.exports;
    }
    ${exports.join('')}`;
}

/** Libraries that chartsweep itself imports, and that most runs do without. */
const DEFERRED = {
  '@bomb.sh/tab': await onFirstUse('@bomb.sh/tab', ['RootCommand']),
  'jsonpath-rfc9535': await onFirstUse('jsonpath-rfc9535', ['exec']),
  'lossless-json': await onFirstUse('lossless-json', ['parse', 'stringify']),
  'system-ca': await onFirstUse('system-ca', ['systemCertsSync']),
  semver: await onFirstUse('semver', ['coerce', 'satisfies', 'validRange']),
};

const missing = (name, why) => `export function ${name}() { throw new Error(${JSON.stringify(why)}); }`;

/** A stub earns its place by saving over 1% of the instructions that `chartsweep --version` takes. */
const STUBS = {
  './gen/index.js': `${missing('createConfiguration', 'the generated client is not bundled')}
    ${missing('ServerConfiguration', 'the generated client is not bundled')}`,
  'node-fetch': missing('Headers', 'node-fetch is not bundled'),
  'js-yaml': `${missing('load', 'chartsweep parses kubeconfigs itself')} export default { load };`,
  'jsonpath-plus': missing('JSONPath', 'the gcp and azure auth providers are not supported'),
  'openid-client': `${missing('discovery', 'oidc tokens are not refreshed')}
    ${missing('refreshTokenGrant', 'oidc tokens are not refreshed')}`,
  // Only pino's transports use these two, and they cannot run from a bundle.
  'thread-stream': 'export {};',
  worker_threads: 'export const isMainThread = true;',
  // These two are loaded on first use.
  'socks-proxy-agent': await onFirstUse(
    'socks-proxy-agent',
    ['SocksProxyAgent'],
    here.resolve('@kubernetes/client-node'),
  ),
  'node:child_process': `export const spawn = (...args) => require('node:child_process').spawn(...args);
    export const spawnSync = (...args) => require('node:child_process').spawnSync(...args);
    export const execSync = (...args) => require('node:child_process').execSync(...args);
    export default { spawn, spawnSync, execSync };`,
};

const LIBRARIES = /node_modules.(@kubernetes.client-node|commander|pino)[/\\]/;

export const slim = {
  name: 'slim',
  setup(bundler) {
    // For `import * as`, a missing name is otherwise only a warning.
    bundler.initialOptions.logOverride = { ...bundler.initialOptions.logOverride, 'import-is-undefined': 'error' };
    bundler.onResolve({ filter: /./, namespace: 'file' }, ({ path, importer }) =>
      Object.hasOwn(LIBRARIES.test(importer) ? STUBS : DEFERRED, path) ? { path, namespace: 'slim' } : undefined,
    );
    bundler.onLoad({ filter: /./, namespace: 'slim' }, ({ path }) => ({
      contents: STUBS[path] ?? DEFERRED[path],
      resolveDir: '.',
    }));
  },
};

/** All that the program is bundled with. */
export const PLUGINS = process.version.startsWith('v20.') ? [slim, sharedClasses] : [slim];
