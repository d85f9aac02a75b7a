import { cpSync, existsSync, readdirSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'vitest';
import { app, HELM_MAJORS, idle } from '../support/app.ts';
import {
  api,
  cluster,
  deployment,
  helm,
  kubectl,
  parentChart,
  projectRoot,
  run,
  tempDir,
  tempFile,
  test,
} from '../support/index.ts';

const SOURCES = [
  '.gitignore',
  'package.json',
  'package-lock.json',
  'plan.schema.json',
  'tsconfig.json',
  'plugin.yaml',
  'plugin.complete',
  'plugins',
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

test.for(['npm pack', 'a git URL'] as const)(
  'installed from %s, `chartsweep run` and the kubectl plugin work',
  async (origin, { ns }) => {
    const cwd = tempDir({ 'package.json': '{"private": true}' });
    await run('npm', [...INSTALL, await ORIGINS[origin]()], { cwd });
    expect(existsSync(join(cwd, 'node_modules/esbuild'))).toBe(false);
    expect(existsSync(join(cwd, 'node_modules/chartsweep/plan.schema.json'))).toBe(true);
    await expectWorking(join(cwd, 'node_modules/.bin/chartsweep'), ns);

    const env = { PATH: `${join(cwd, 'node_modules/.bin')}:${process.env.PATH}` };
    expect((await kubectl(['chartsweep', 'scan', '-n', ns], { env })).stdout).toContain(`in namespace ${ns}`);
    expect((await kubectl(['chartsweep', 'undo', '--help'], { env })).stdout).toMatch(
      /^Usage: kubectl chartsweep undo /,
    );
    expect((await kubectl(['__complete', 'chartsweep', 'hist'], { env })).stdout).toMatch(/^history\t/);
  },
);

test('a global install from a git URL works with --install-links, and asks for it', async ({ ns }) => {
  const [prefix, url] = [tempDir(), await ORIGINS['a git URL']()];
  const args = [...INSTALL, '--global', '--prefix', prefix, url];
  await expect(run('npm', args, { cwd: prefix })).rejects.toThrow('add --install-links');
  const { stderr } = await run('npm', [...args, '--install-links', '--timing'], { cwd: prefix });
  await expectWorking(join(prefix, 'bin/chartsweep'), ns);
  // A library that is unpacked any sooner fails the install now and then. scripts/prepare.mjs says why.
  expect(/reifyNode:(\S+) Completed/.exec(stderr)?.[1]).toBe('node_modules/chartsweep');
});

/** Installs the plugin where no other test looks, and has it forecast an upgrade. */
async function expectWorkingPlugin(major: 3 | 4, ns: string, source: string[], cwd?: string): Promise<void> {
  // npm keeps the user's own settings and cache.
  const env = { ...process.env, KUBECONFIG: cluster.kubeconfig, HELM_DATA_HOME: tempDir(), HELM_CACHE_HOME: tempDir() };
  await helm(major)(['plugin', 'install', ...source], { cwd, env: { ...env, npm_config_prefer_offline: 'true' } });
  await app(major, ns).deploy([idle('web')]);
  const service = {
    apiVersion: 'v1',
    kind: 'Service',
    metadata: { name: 'web' },
    spec: { ports: [{ port: '{{ .Values.port }}' }] },
  };
  const chart = parentChart({
    dependency: false,
    templates: [idle('web'), JSON.stringify(service).replace(/"(\{\{.*\}\})"/, '$1 ')],
  });
  const args = ['chartsweep', 'preview', 'shop', chart, '-n', ns, '-f', tempFile('values.yaml', 'port: 70000')];
  const { code, stdout } = await helm(major)(args, { env, allowFailure: true });
  expect({ code, stdout }).toEqual({ code: 3, stdout: expect.stringContaining(`Service ${ns}/web: invalid`) });
}

test('the Helm plugin installs from a fresh clone, with Helm 3 and then Helm 4', async ({ ns }) => {
  const clone = freshSources();
  for (const major of HELM_MAJORS) {
    await expectWorkingPlugin(major, ns, ['.'], clone);
    await app(major, ns).run(['uninstall', 'shop']);
  }
});

test.for(HELM_MAJORS)('Helm %i installs the plugin from a git URL', async (major, { ns }) => {
  const url = (await ORIGINS['a git URL']()).replace('git+', '');
  await expectWorkingPlugin(major, ns, [url, ...(major === 4 ? ['--verify=false'] : [])]);
});

test.for(HELM_MAJORS)("Helm %i installs the plugin from a release's archive", async (major, { ns }) => {
  const cwd = freshSources();
  symlinkSync(join(projectRoot, 'node_modules'), join(cwd, 'node_modules'));
  await run('npm', ['run', 'pack:plugin'], { cwd });
  const name = readdirSync(cwd).find((it) => it.endsWith('.tgz'));
  // Helm 3 installs no local archive.
  if (major === 3) await run('tar', ['-xzf', name], { cwd });
  await expectWorkingPlugin(major, ns, major === 3 ? ['./helm-chartsweep'] : [name, '--verify=false'], cwd);
});
