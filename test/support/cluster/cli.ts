// Keeps one cluster up between test runs: npm run cluster -- up | down | image [SOURCE_DIR] | env
import { join, resolve } from 'node:path';
import { readFacts } from './facts.ts';
import { isRunning, launchCluster, loadImage, stopCluster } from './lifecycle.ts';
import { cacheDir } from './tools.ts';

const dir = join(cacheDir, 'dev');
const [name = '', source] = process.argv.slice(2);

async function running() {
  if (await isRunning(dir)) return readFacts(dir);
  throw new Error('The development cluster is not running. Start it with "npm run cluster -- up".');
}

const image = async () => loadImage(await running(), source && resolve(source));

const commands: Record<string, () => Promise<void>> = {
  async up() {
    if (!(await isRunning(dir))) {
      await stopCluster(dir);
      await launchCluster(dir);
    }
    await image();
    const { version, hasPods } = readFacts(dir);
    console.error(`Kubernetes ${version} is up${hasPods ? '' : ', without a node'}.`);
    console.error('To use it: eval "$(npm run -s cluster -- env)"');
  },
  down: () => stopCluster(dir),
  image,
  async env() {
    const { bin, kubeconfig } = await running();
    console.log(`export CHARTSWEEP_TEST_CLUSTER='${dir}' KUBECONFIG='${kubeconfig}' PATH='${bin}':"$PATH"`);
  },
};

try {
  const command = commands[name];
  if (!command) throw new Error('Usage: npm run cluster -- up | down | image [SOURCE_DIR] | env');
  await command();
} catch (error) {
  console.error(error instanceof Error ? error.message : error);
  process.exitCode = 1;
}
