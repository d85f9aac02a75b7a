// Bundles the program into one file with no runtime dependencies.
import { mkdirSync, renameSync, writeFileSync } from 'node:fs';
import { build } from 'esbuild';
import { FORMAT, slim } from './slim.mjs';

const { outputFiles } = await build({
  ...FORMAT,
  entryPoints: ['src/cli/main.ts'],
  banner: { js: '#!/usr/bin/env node' },
  plugins: [slim],
  logLevel: 'warning',
});

// Renamed into place, so that a test that is running never starts half a file.
mkdirSync('dist', { recursive: true });
writeFileSync(`dist/.${process.pid}`, outputFiles[0].contents, { mode: 0o755 });
renameSync(`dist/.${process.pid}`, 'dist/chartsweep.cjs');
