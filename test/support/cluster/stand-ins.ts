// Base images made from local files, for machines that reach no image registry.
import { chmodSync, cpSync, mkdirSync, symlinkSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { writeFiles } from '../cleanup.ts';
import { run } from '../process.ts';
import { images, WORKLOAD_SETTINGS } from './provider.ts';
import { toolPath } from './tools.ts';

export const RUNTIME_STAND_IN = 'localhost/runtime-stand-in';
export const BUILD_STAND_IN = 'localhost/build-stand-in';

const PATH = '/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin';
const copy = (from: string, to: string) => cpSync(from, to, { recursive: true, dereference: true });

async function addBusybox(root: string): Promise<void> {
  copy('/bin/busybox', join(root, 'bin/busybox'));
  const applets = (await run('/bin/busybox', ['--list'])).stdout.trim().split('\n');
  for (const applet of applets.filter((name) => name !== 'busybox')) symlinkSync('busybox', join(root, 'bin', applet));
}

async function addNode(root: string, node: string): Promise<void> {
  const prefix = dirname(dirname(node));
  copy(node, join(root, 'nodejs/bin/node'));
  for (const library of (await run('ldd', [node])).stdout.match(/\/\S+/g) ?? []) {
    // conda-forge's Node finds its own libraries in ../lib.
    copy(library, join(root, library.startsWith(prefix) ? `nodejs/lib/${basename(library)}` : library));
  }
  mkdirSync(join(root, 'tmp'));
  chmodSync(join(root, 'tmp'), 0o1777);
}

/** Writes a build context for each image under `dir`, and gives them by image name, in the order to build them. */
export async function writeStandIns(dir: string): Promise<Record<string, string>> {
  const node = await toolPath('node');
  await addBusybox(join(dir, 'workload/root'));
  await addNode(join(dir, 'runtime/root'), node);
  await addBusybox(join(dir, 'build/root'));
  copy(join(node, '../../lib/node_modules/npm'), join(dir, 'build/root/npm'));
  symlinkSync('/npm/bin/npm-cli.js', join(dir, 'build/root/bin/npm'));
  mkdirSync(join(dir, 'build/root/usr/bin'), { recursive: true });
  symlinkSync('/bin/busybox', join(dir, 'build/root/usr/bin/env'));
  writeFiles(dir, {
    'workload/Dockerfile': `FROM scratch\nCOPY root /\nENV PATH=${PATH}\n${WORKLOAD_SETTINGS}`,
    // As in distroless: no shell, and Node is not on PATH.
    'runtime/Dockerfile': `FROM scratch\nCOPY root /\nENV PATH=${PATH}\nUSER 65532\nENTRYPOINT ["/nodejs/bin/node"]\n`,
    'build/Dockerfile': `FROM ${RUNTIME_STAND_IN}\nUSER 0\nCOPY root /\nENV PATH=/nodejs/bin:${PATH}\nENTRYPOINT []\n`,
  });
  return {
    [images.workload]: join(dir, 'workload'),
    [RUNTIME_STAND_IN]: join(dir, 'runtime'),
    [BUILD_STAND_IN]: join(dir, 'build'),
  };
}
