// Bundles the program into one file with no runtime dependencies.
import { mkdirSync, renameSync, writeFileSync } from 'node:fs';
import { build } from 'esbuild';
import { slim } from './slim.mjs';

const options = { bundle: true, platform: 'node', target: 'node20', format: 'cjs', minify: true, write: false };

const { outputFiles } = await build({
  ...options,
  entryPoints: ['src/main.ts'],
  banner: { js: '#!/usr/bin/env node' },
  plugins: [slim(options)],
  logLevel: 'warning',
});

// Renamed into place, so that a test that is running never starts half a file.
mkdirSync('dist', { recursive: true });
writeFileSync(`dist/.${process.pid}`, outputFiles[0].contents, { mode: 0o755 });
renameSync(`dist/.${process.pid}`, 'dist/chartsweep.cjs');
