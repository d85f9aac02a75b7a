// A scan's plan and commands may be run long after it, and must then harm nothing that it did not see.
import { gunzipSync, gzipSync } from 'node:zlib';
import { expect } from 'vitest';
import { app, deploymentsIn, idle } from '../support/app.ts';
import {
  api,
  chartsweep,
  expectExit,
  faultProxy,
  outcomes,
  runPlan,
  serviceAccountKubeconfig,
  test,
  unique,
  webhookConfiguration,
} from '../support/index.ts';
import { marks, object, record } from '../support/scan-scene.ts';
import { configMap } from '../support/state.ts';

const asHelm = (manifest) => api.create(manifest, { fieldManager: 'helm' });
const scan = async (ns: string, kubeconfig?: string) =>
  JSON.parse(expectExit(await chartsweep(['scan', '-n', ns, '-o', 'json'], { kubeconfig }), 0).stdout);
const about = ({ findings }, name: string) => findings.find((it) => it.name === name);

/** Runs a finding's command, without the shell. */
function runCommand({ command }) {
  const [, plan, args] = /^CHARTSWEEP_PLAN='(.*)' chartsweep (run .*)$/.exec(command);
  return chartsweep([...args.split(' '), '-o', 'json'], { plan: plan.replaceAll(`'\\''`, "'") });
}

test('its plan keeps an orphan that has since been called, used, marked or made anew', async ({ ns }) => {
  const annotations = marks(ns, 'shop');
  await asHelm(record(ns, 'shop', 1, [idle('api')]));
  const spec = { selector: { workload: 'server' }, ports: [{ port: 443 }] };
  await asHelm(idle('server', { ns, annotations }));
  await asHelm(object('Service', 'called', { namespace: ns, annotations }, { spec }));
  const map = (name: string) => configMap(ns, name, { annotations });
  for (const name of ['used', 'marked', 'anew', 'unused']) await asHelm(map(name));
  const blind = await faultProxy({ hook: ({ path }) => (path.endsWith('/cronjobs') ? { status: 403 } : 'pass') });
  expect(about(await scan(ns, blind.kubeconfig), 'unused')).toMatchObject({ planned: false });
  const { stdout: plan } = await chartsweep(['scan', '-n', ns, '-o', 'plan']);

  await api.create(webhookConfiguration('validating', unique('late'), { service: { namespace: ns, name: 'called' } }));
  await api.create(idle('user', { ns, replicas: 0, container: { envFrom: [{ configMapRef: { name: 'used' } }] } }));
  await api.patch(map('marked'), { metadata: { annotations: { 'helm.sh/resource-policy': 'keep' } } });
  await api.remove(map('anew'));
  await asHelm(map('anew'));

  expect(outcomes(expectExit(await runPlan(ns, plan), 0).report)).toEqual({
    server: 'kept/in-use',
    called: 'kept/in-use',
    used: 'kept/in-use',
    marked: 'kept/keep',
    anew: 'kept/other-uid',
    unused: 'deleted/orphaned',
  });
  const again = await scan(ns);
  for (const name of ['server', 'called', 'used'])
    expect(about(again, name)).toMatchObject({ planned: false, next: expect.stringContaining('in-use') });
});

test("the command for a gone release's leftover spares it once it is used, or a new install has adopted it", async ({
  ns,
}) => {
  const [lost, kept] = [unique('lost'), unique('kept')];
  const leftover = (name: string, release: string) =>
    configMap(ns, name, { annotations: marks(ns, release), labels: { 'app.kubernetes.io/managed-by': 'Helm' } });
  const withHistory = app(3, ns, kept);
  await withHistory.deploy([configMap(ns, 'first')]);
  await withHistory.run(['uninstall', kept, '--keep-history']);
  for (const name of ['used', 'unused', 'adopted']) await asHelm(leftover(name, lost));
  for (const name of ['idle', 'readopted']) await asHelm(leftover(name, kept));
  const seen = await scan(ns);
  const outcome = async (name: string) => {
    const { report } = expectExit(await runCommand(about(seen, name)), 0);
    return outcomes(report)[name] ?? report.steps[0].status;
  };

  await api.create(idle('user', { ns, container: { envFrom: [{ configMapRef: { name: 'used' } }] } }));
  expect([await outcome('used'), await outcome('unused'), await outcome('idle')]).toEqual([
    'kept/in-use',
    'deleted/orphaned',
    'deleted/orphaned',
  ]);
  await app(3, ns, lost).deploy([configMap(ns, 'adopted')]);
  await withHistory.deploy([configMap(ns, 'readopted')]);
  expect([await outcome('adopted'), await outcome('readopted')]).toEqual(['skipped', 'skipped']);
});

test('the command for a hold does not end a later hold of the same holder', async ({ ns }) => {
  await api.create(idle('api', { ns, replicas: 2 }));
  const stop = { scaleDown: { names: ['api'] } };
  expectExit(await runPlan(ns, [stop]), 0);
  const finding = about(await scan(ns), 'api');
  expectExit(await runPlan(ns, [{ restore: { wait: false } }]), 0);
  expectExit(await runPlan(ns, [stop]), 0);

  finding.command = finding.command.replace('restore: {', 'restore: {wait: false, ');
  expect(expectExit(await runCommand(finding), 0).report.steps[0].status).toBe('skipped');
});

test('the command for a release that is stuck in its install frees it, and keeps its objects', async ({ ns }) => {
  const shop = app(3, ns);
  await shop.deploy([idle('api')]);
  const first = await api.get(object('Secret', 'sh.helm.release.v1.shop.v1', { namespace: ns }));
  const release = JSON.parse(gunzipSync(Buffer.from(atob(first.data.release), 'base64')).toString());
  release.info.status = 'pending-install';
  const data = { release: btoa(gzipSync(JSON.stringify(release)).toString('base64')) };
  await api.patch(first, { metadata: { labels: { status: 'pending-install' } }, data });

  const { stdout } = await chartsweep(['scan', '-n', ns, '-o', 'json', '--pending-for', '0']);

  expect(about(JSON.parse(stdout), 'shop').command).toBe(`helm rollback shop 1 -n ${ns}`);
  await shop.run(['rollback', 'shop', '1']);
  expect([await shop.status(), await deploymentsIn(ns)]).toEqual(['deployed', ['api']]);
});

test('a scan that may read nothing says that it is incomplete, and exits 3 with --exit-code', async ({ ns }) => {
  const kubeconfig = await serviceAccountKubeconfig(ns, 'nobody');

  const { stdout } = expectExit(await chartsweep(['scan', '-n', ns, '--exit-code'], { kubeconfig }), 3);

  expect(stdout).toContain('The scan is incomplete');
  expect(stdout).not.toContain('Found nothing');
  expect(await scan(ns, kubeconfig)).toMatchObject({ findings: [], incomplete: true });
});
