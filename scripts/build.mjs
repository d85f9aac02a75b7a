// Bundles the program into one file with no runtime dependencies.
import { mkdirSync, renameSync, writeFileSync } from 'node:fs';
import { build } from 'esbuild';

// client-node's kubeconfig module imports much that chartsweep never calls. Parsing it would double the start-up time.
// Each name becomes a function that says why it is missing.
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
};

// These are needed only by some kubeconfigs, so they are evaluated on first use.
const DEFERRED = {
  'openid-client': ['discovery', 'refreshTokenGrant'],
  'socks-proxy-agent': ['SocksProxyAgent'],
  hpagent: ['HttpProxyAgent', 'HttpsProxyAgent'],
};

const slimClientNode = {
  name: 'slim-client-node',
  setup(bundler) {
    bundler.onResolve({ filter: /./, namespace: 'file' }, ({ path, importer, resolveDir }) => {
      const replaced = /@kubernetes.client-node/.test(importer) && (path in LEFT_OUT || path in DEFERRED);
      return replaced ? { path, namespace: 'slim', pluginData: resolveDir } : undefined;
    });
    bundler.onLoad({ filter: /./, namespace: 'slim' }, ({ path, pluginData }) => {
      const members =
        DEFERRED[path]?.map((name) => `get ${name}() { return require('${path}').${name} }`) ??
        LEFT_OUT[path].names.map((name) => `${name}: function () { throw new Error('${LEFT_OUT[path].why}') }`);
      return { contents: `module.exports = { ${members.join(', ')} }`, resolveDir: pluginData };
    });
  },
};

const { outputFiles } = await build({
  entryPoints: ['src/main.ts'],
  write: false,
  bundle: true,
  platform: 'node',
  target: 'node20',
  format: 'cjs',
  minify: true,
  banner: { js: '#!/usr/bin/env node' },
  plugins: [slimClientNode],
  logLevel: 'warning',
});

// Renamed into place, so that a test that is running never starts half a file.
mkdirSync('dist', { recursive: true });
writeFileSync(`dist/.${process.pid}`, outputFiles[0].contents, { mode: 0o755 });
renameSync(`dist/.${process.pid}`, 'dist/chartsweep.cjs');
