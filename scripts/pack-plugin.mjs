// Packs the Helm plugin with the built program, so that it installs with no npm.
import { execFileSync } from 'node:child_process';
import { cpSync, mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import './build.mjs';

// Helm 4 wants one directory in the archive, named as the archive is.
const NAME = 'helm-chartsweep';
const FILES = ['plugin.yaml', 'plugin.complete', 'plugins', 'package.json', 'dist/chartsweep.cjs'];

const { version } = JSON.parse(readFileSync('package.json', 'utf8'));
const stage = mkdtempSync(join(tmpdir(), `${NAME}-`));
for (const path of FILES) cpSync(path, join(stage, NAME, path), { recursive: true });
execFileSync('tar', ['-czf', `${NAME}-${version}.tgz`, '-C', stage, NAME], { stdio: 'inherit' });
rmSync(stage, { recursive: true });
