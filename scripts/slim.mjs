// An esbuild plugin that keeps what chartsweep's libraries seldom or never use out of its start-up.
import { build } from 'esbuild';

/** Never called. Each name becomes a function that says why it is missing. */
const LEFT_OUT = {
  './gen/index.js': {
    names: ['createConfiguration', 'ServerConfiguration'],
    why: 'the generated client is not bundled',
  },
  'node-fetch': { names: ['Headers'], why: 'node-fetch is not bundled' },
  'js-yaml': { names: ['load'], why: 'chartsweep parses kubeconfigs itself' },
  'jsonpath-plus': {
    names: ['JSONPath'],
    why: 'the gcp and azure auth providers are not supported, as in kubectl; use an exec plugin',
  },
  'thread-stream': { names: [], why: "pino's transports are not bundled" },
};

/** Needed by a few kubeconfigs. They are bundled as text, which is parsed on first use. */
const DEFERRED = {
  'openid-client': ['discovery', 'refreshTokenGrant'],
  'socks-proxy-agent': ['SocksProxyAgent'],
  hpagent: ['HttpProxyAgent', 'HttpsProxyAgent'],
};

/** Node's own modules that take milliseconds to load. */
const LATE = {
  'node:child_process': `for (const name of ['spawn', 'spawnSync', 'execSync'])
    exports[name] = (...args) => require('node:child_process')[name](...args)`,
  assert: `module.exports = (ok, message) => ok || require('node:assert')(ok, message)`,
  worker_threads: 'exports.isMainThread = true',
};

const LIBRARIES = /node_modules.(@kubernetes.client-node|commander|pino|sonic-boom)[/\\]/;

async function deferred(name, resolveDir, options) {
  const stdin = { contents: `export { ${DEFERRED[name]} } from '${name}'`, resolveDir };
  const [{ text }] = (await build({ ...options, stdin })).outputFiles;
  return `const inner = {};
    const load = () => (inner.exports || new Function('module', 'require', ${JSON.stringify(text)})(inner, require), inner.exports);
    module.exports = { ${DEFERRED[name].map((member) => `get ${member}() { return load().${member} }`)} }`;
}

function leftOut(name) {
  const { names, why } = LEFT_OUT[name];
  return `module.exports = { ${names.map((member) => `${member}: function () { throw new Error(${JSON.stringify(why)}) }`)} }`;
}

/** `options` are those of the main build. */
export const slim = (options) => ({
  name: 'slim',
  setup(bundler) {
    bundler.onResolve({ filter: /./, namespace: 'file' }, ({ path, importer, resolveDir }) => {
      const replaced = LIBRARIES.test(importer) && [LEFT_OUT, DEFERRED, LATE].some((it) => Object.hasOwn(it, path));
      return replaced ? { path, namespace: 'slim', pluginData: resolveDir } : undefined;
    });
    bundler.onLoad({ filter: /./, namespace: 'slim' }, async ({ path, pluginData }) => ({
      contents: LATE[path] ?? (path in DEFERRED ? await deferred(path, pluginData, options) : leftOut(path)),
      resolveDir: pluginData,
    }));
  },
});
