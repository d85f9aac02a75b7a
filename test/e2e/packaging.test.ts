import { cpSync, existsSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'vitest';
import { api, cluster, deployment, projectRoot, run, tempDir, test } from '../support/index.ts';

const SOURCES = [
  '.gitignore',
  'package.json',
  'package-lock.json',
  'plan.schema.json',
  'tsconfig.json',
  'scripts',
  'src',
];

/** A checkout with no dependencies and no build. */
function freshSources(): string {
  const dir = tempDir();
  for (const path of SOURCES) cpSync(join(projectRoot, path), join(dir, path), { recursive: true });
  return dir;
}

const ORIGINS = {
  async 'npm pack'() {
    const dir = tempDir();
    await run('npm', ['pack', '--pack-destination', dir], { cwd: projectRoot });
    return join(dir, readdirSync(dir)[0] ?? '');
  },
  async 'a git URL'() {
    const cwd = freshSources();
    const author = ['-c', 'user.name=test', '-c', 'user.email=test@chartsweep.test', '-c', 'commit.gpgsign=false'];
    for (const args of [['init'], ['add', '.'], [...author, 'commit', '-m', 'Add all']])
      await run('git', args, { cwd });
    return `git+file://${cwd}`;
  },
};

async function expectWorking(program: string, ns: string): Promise<void> {
  const cwd = tempDir({ 'plan.yaml': 'steps: [{delete: {resources: [deployments.apps], names: [old]}}]' });
  const old = await api.create(deployment(ns, 'old', { paused: true }));
  const { stdout } = await run(program, ['run', 'plan.yaml', '-n', ns, '--kubeconfig', cluster.kubeconfig], { cwd });
  expect(stdout).toContain('deleted');
  expect(await api.get(old)).toBeUndefined();
}

const INSTALL = ['install', '--prefer-offline', '--no-audit', '--no-fund'];

test.for(['npm pack', 'a git URL'] as const)('installed from %s, `chartsweep run` works', async (origin, { ns }) => {
  const cwd = tempDir({ 'package.json': '{"private": true}' });
  await run('npm', [...INSTALL, await ORIGINS[origin]()], { cwd });
  expect(readdirSync(join(cwd, 'node_modules')).filter((name) => !name.startsWith('.'))).toEqual(['chartsweep']);
  expect(existsSync(join(cwd, 'node_modules/chartsweep/plan.schema.json'))).toBe(true);
  await expectWorking(join(cwd, 'node_modules/.bin/chartsweep'), ns);
});

test('a global install from a git URL works with --install-links, and asks for it', async ({ ns }) => {
  const [prefix, url] = [tempDir(), await ORIGINS['a git URL']()];
  const args = [...INSTALL, '--global', '--prefix', prefix, url];
  await expect(run('npm', args, { cwd: prefix })).rejects.toThrow('add --install-links');
  await run('npm', [...args, '--install-links'], { cwd: prefix });
  await expectWorking(join(prefix, 'bin/chartsweep'), ns);
});
