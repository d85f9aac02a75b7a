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

test.concurrent.for(['npm pack', 'a git URL'] as const)(
  'installed from %s, `chartsweep run` works',
  async (origin, { ns }) => {
    const cwd = tempDir({
      'package.json': '{"private": true}',
      'plan.yaml': 'steps: [{delete: {resources: [deployments.apps], names: [old]}}]',
    });
    await run('npm', ['install', '--prefer-offline', '--no-audit', '--no-fund', await ORIGINS[origin]()], { cwd });
    expect(readdirSync(join(cwd, 'node_modules')).filter((name) => !name.startsWith('.'))).toEqual(['chartsweep']);
    expect(existsSync(join(cwd, 'node_modules/chartsweep/plan.schema.json'))).toBe(true);

    const old = await api.create(deployment(ns, 'old', { paused: true }));
    const args = ['run', 'plan.yaml', '-n', ns, '--kubeconfig', cluster.kubeconfig];
    expect((await run(join(cwd, 'node_modules/.bin/chartsweep'), args, { cwd })).stdout).toContain('deleted');
    expect(await api.get(old)).toBeUndefined();
  },
);
