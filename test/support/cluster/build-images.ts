// Builds the project's Dockerfile with buildah and loads it into the local node: build-images.ts STATE_DIR SOURCE_DIR
import { createHash } from 'node:crypto';
import { existsSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { tempDir, withCleanup } from '../cleanup.ts';
import { run } from '../process.ts';
import { containerdSocket } from './node.ts';
import { images, WORKLOAD_SETTINGS } from './provider.ts';
import { BUILD_STAND_IN, RUNTIME_STAND_IN, writeStandIns } from './stand-ins.ts';
import { cacheDir, PINNED, toolPath } from './tools.ts';

const [stateDir = '', source = ''] = process.argv.slice(2);
const store = join(cacheDir, 'images');

const buildah = (...args: string[]) =>
  run('buildah', ['--root', `${store}/root`, '--runroot', `${store}/run`, '--storage-driver=overlay', ...args]);
const build = (tag: string, context: string, ...flags: string[]) =>
  buildah('build', '--isolation=chroot', '--pull-never', '--tag', tag, ...flags, context);
const npmSetting = async (name: string) => (await run('npm', ['config', 'get', name], { cwd: source })).stdout.trim();

/** Makes the build stage's requests with its npm but the user's settings, so that the stage can run offline. */
async function fillNpmCache(): Promise<void> {
  const manifests = ['package.json', 'package-lock.json'].map((file) => [file, readFileSync(join(source, file))]);
  const cwd = tempDir(Object.fromEntries(manifests));
  const node = await toolPath('node');
  const npm = [join(node, '../npm'), `--globalconfig=${await npmSetting('globalconfig')}`];
  await run(node, [...npm, 'ci', '--include=dev', '--ignore-scripts', '--no-audit', '--prefer-offline'], { cwd });
}

async function buildStandIns(): Promise<void> {
  for (const [tag, context] of Object.entries(await writeStandIns(tempDir()))) await build(tag, context);
}

/** Starts the store afresh when its large layers are out of date, which also bounds its size. */
async function prepareStore(): Promise<void> {
  const key = createHash('sha256')
    .update(PINNED.node + WORKLOAD_SETTINGS)
    .update(readFileSync(new URL('stand-ins.ts', import.meta.url)))
    .update(readFileSync(join(source, 'package-lock.json')))
    .digest('hex');
  if (existsSync(join(store, key))) return;
  rmSync(store, { recursive: true, force: true });
  await Promise.all([buildStandIns(), fillNpmCache()]);
  writeFileSync(join(store, key), '');
}

async function load(image: string): Promise<void> {
  const archive = join(tempDir(), 'image.tar');
  await buildah('push', image, `docker-archive:${archive}:${image}`);
  await run('ctr', ['--address', containerdSocket(stateDir), '--namespace=k8s.io', 'images', 'import', archive]);
}

await withCleanup(async () => {
  await prepareStore();
  await load(images.workload);
  const [registry, cache] = await Promise.all([npmSetting('registry'), npmSetting('cache')]);
  const npmrc = join(store, 'npmrc');
  writeFileSync(npmrc, `registry=${registry}\ncache=/npm-cache\noffline=true\n`);
  await build(
    images.chartsweep,
    source,
    '--layers',
    `--build-arg=BUILD_IMAGE=${BUILD_STAND_IN}`,
    `--build-arg=RUNTIME_IMAGE=${RUNTIME_STAND_IN}`,
    `--volume=${cache}:/npm-cache`,
    `--volume=${npmrc}:/nodejs/etc/npmrc:ro`,
  );
  await load(images.chartsweep);
});
