// Bundles the program into one file with no runtime dependencies.
import { mkdirSync, readdirSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { build } from 'esbuild';
import { programOf } from './code-cache.mjs';
import { FORMAT, PLUGINS } from './slim.mjs';

const { outputFiles } = await build({
  ...FORMAT,
  entryPoints: ['src/cli/main.ts'],
  plugins: PLUGINS,
  logLevel: 'warning',
});

/** Renames it into place, so that a test that is running never reads half a file. */
function publish(name, content, mode) {
  writeFileSync(`dist/.${process.pid}`, content, { mode });
  renameSync(`dist/.${process.pid}`, `dist/${name}`);
}

const { text, cache, cacheName } = programOf(outputFiles[0].text);
mkdirSync('dist', { recursive: true });
publish(cacheName, cache);
publish('chartsweep.cjs', text, 0o755);
for (const name of readdirSync('dist'))
  if (name.endsWith('.cache') && name !== cacheName) rmSync(`dist/${name}`, { force: true });
