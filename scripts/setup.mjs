// Makes a fresh clone ready: installs the dependencies if they are missing or out of date, then builds.
import { execFileSync } from 'node:child_process';
import { statSync } from 'node:fs';

const changedAt = (file) => statSync(file, { throwIfNoEntry: false })?.mtimeMs ?? 0;
const run = (command, ...args) => execFileSync(command, args, { stdio: 'inherit' });

if (changedAt('node_modules/.package-lock.json') < changedAt('package-lock.json')) {
  run('npm', 'ci', '--include=dev', '--ignore-scripts');
}
run(process.execPath, 'scripts/build.mjs');
