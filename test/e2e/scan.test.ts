// One cluster goes from healthy to faulty and back, so these tests run in order.
import { chmodSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, describe, expect, test } from 'vitest';
import { createApi } from '../support/api.ts';
import { idle } from '../support/app.ts';
import {
  chartsweep,
  eventually,
  expectExit,
  faultProxy,
  kubeconfigText,
  podSpec,
  programPath,
  run,
  tempDir,
  tempFile,
  toolPath,
} from '../support/index.ts';
import { definition, marks, object, PASSWORD, record, scanScene, webhook } from '../support/scan-scene.ts';

let scene: Awaited<ReturnType<typeof scanScene>>;
let planted: Awaited<ReturnType<typeof scene.plant>>;

beforeAll(async () => {
  scene = await scanScene();
}, 300_000);

const scan = (args: string[], kubeconfig = scene.kubeconfig) => chartsweep(['scan', ...args], { kubeconfig });
const json = async (args: string[], kubeconfig?: string) =>
  JSON.parse(expectExit(await scan([...args, '-o', 'json'], kubeconfig), 0).stdout);
const titleOf = ({ reason, kind, namespace, name }) => `${reason} ${kind} ${namespace ? `${namespace}/` : ''}${name}`;
const titles = ({ findings }) => findings.map(titleOf);
const about = ({ findings }, name: string) => findings.find((it) => it.name === name);

/** Runs a line as a person would, with the programs that it names on the path. */
async function shell(line: string, env = {}) {
  const bin = tempDir({
    chartsweep: `#!/bin/sh\nexec '${process.execPath}' '${programPath}' "$@"`,
    helm: `#!/bin/sh\nexec '${await toolPath('helm3')}' "$@"`,
  });
  for (const name of ['chartsweep', 'helm']) chmodSync(join(bin, name), 0o755);
  return run('sh', ['-c', line], { env: { PATH: `${bin}:${process.env.PATH}`, HOME: bin, ...env } });
}

const PLANNED = [
  'dead-webhook ValidatingWebhookConfiguration no-service',
  'dead-api APIService v1.metrics.test',
  'stuck-rollout StatefulSet data/db',
  'duplicate-webhook ValidatingWebhookConfiguration legacy-checks',
  'orphaned ClusterRole old-role',
  'orphaned ConfigMap shop/old-cart',
  'orphaned ConfigMap shop/old-settings',
  'orphaned Deployment shop/old-api',
  'orphaned Widget shop/old-widget',
];

const FOR_A_PERSON = [
  'dead-webhook ValidatingWebhookConfiguration expired',
  'dead-webhook ValidatingWebhookConfiguration pods-down',
  'dead-api APIService v1.slow.test',
  'dead-api CustomResourceDefinition relics.example.test',
  'pending-release Release data/queue',
  'stuck-rollout StatefulSet data/crashing',
  'standing-hold Deployment shared/ollama',
  'orphaned ConfigMap shared/old-shared',
  'orphaned ConfigMap shop/lost',
  'orphaned PersistentVolumeClaim shop/old-data',
  'orphaned Secret shop/old-login',
];

describe.sequential('scan', () => {
  test('finds nothing on a healthy cluster, whatever in it looks like a fault', async () => {
    const proxy = await faultProxy({ kubeconfig: scene.kubeconfig });
    const all = await json(['-A', '--exit-code'], proxy.kubeconfig);
    expect(all).toEqual({ apiVersion: 'chartsweep/v1', kind: 'Scan', releases: 3, findings: [], warnings: [] });
    expect(await scan(['-n', 'shop'], proxy.kubeconfig)).toMatchObject({
      code: 0,
      stdout: 'Found nothing in namespace shop (3 Helm releases). Add -A to look in all namespaces.\n',
      stderr: '',
    });
    const { stdout: plan } = await scan(['-A', '-o', 'plan'], proxy.kubeconfig);
    expect((await chartsweep(['validate'], { plan })).stdout).toBe('The plan is valid: 0 steps.\n');
    expect(new Set(proxy.requests.map(({ method }) => method))).toEqual(new Set(['GET']));
  });

  test('reports exactly the faults that are planted, with their evidence, and only reads', async () => {
    planted = await scene.plant();
    const proxy = await faultProxy({ kubeconfig: scene.kubeconfig });
    const result = JSON.parse(expectExit(await scan(['-A', '-o', 'json', '--exit-code'], proxy.kubeconfig), 4).stdout);

    expect(new Set(proxy.requests.map(({ method }) => method))).toEqual(new Set(['GET']));
    expect(result.warnings).toEqual([]);
    expect(result.findings.filter((it) => it.planned).map(titleOf)).toEqual(PLANNED);
    expect(result.findings.filter((it) => !it.planned).map(titleOf)).toEqual(FOR_A_PERSON);
    for (const [name, evidence] of Object.entries({
      'no-service': /Service gone\/hook, which does not exist.*are being rejected: CREATE of orders/,
      'pods-down': /no ready endpoint.*No request is rejected/,
      expired: /expired at .*are being rejected/,
      'legacy-checks': /same requests to shop\/hook as ValidatingWebhookConfiguration shop-checks/,
      'v1.metrics.test': /Service shop\/gone.*ServiceNotFound/,
      'relics.example.test': /Service shop\/down, which has no ready endpoint/,
      queue: /Revision 2 has been pending-upgrade for \d+d/,
      db: /db-0: not Ready on revision/,
      crashing: /CrashLoopBackOff/,
      ollama: /held by shop\/blog for \d+[sm], down from 2\. That release has failed/,
      'old-api': /Helm made it for release shop\/shop.*not in revision 4/,
      lost: /release shop\/forgotten, which has no records left\./,
    })) {
      expect(about(result, name).message).toMatch(evidence);
    }
    expect(about(result, 'old-data').next).toContain('volume-loss');
    expect(about(result, 'old-login').next).toContain('no-backup');
  });

  test('in one namespace, reports what is there, what its releases made, and what calls its Services', async () => {
    const elsewhere = /no-service| data\/|ollama/;
    const expected = [...PLANNED, ...FOR_A_PERSON].filter((it) => !elsewhere.test(it));
    expect(titles(await json(['-n', 'shop'])).sort()).toEqual(expected.sort());
    expect(titles(await json(['-n', 'shared']))).toEqual(['standing-hold Deployment shared/ollama']);
    const gone = await json(['-n', 'gone']);
    expect([titles(gone), gone.warnings]).toEqual([[PLANNED[0]], ['Namespace gone does not exist.']]);
  });

  test('prints the worst first, and has colour and progress only on a terminal', async () => {
    const { stdout, stderr } = expectExit(await scan(['-A']), 0);
    expect(stdout.match(/^\w.*/gm)).toEqual([
      'Dead webhooks (3)',
      'Dead APIs (3)',
      'Stuck releases (1)',
      'Stuck rollouts (2)',
      'Standing holds (1)',
      'Duplicate webhooks (1)',
      'Orphans (9)',
      '20 findings in the cluster (4 Helm releases): 9 for the plan that "chartsweep scan -A -o plan" prints, and 11 for you to judge.',
    ]);
    expect(stdout.match(/^ {4}\$ /gm)).toHaveLength(20);
    expect(stdout).toMatch(/^[ -~\n]*$/);
    expect(stderr).toBe('');

    const atTerminal = async (env: object) =>
      (await shell("script -qec 'chartsweep scan -n shared' /dev/null", { KUBECONFIG: scene.kubeconfig, ...env }))
        .stdout;
    const [coloured, plain] = [await atTerminal({}), await atTerminal({ NO_COLOR: '1' })];
    expect(coloured).toContain('\u001b[1m\u001b[31mStanding holds (1)\u001b[39m\u001b[22m');
    expect(plain).toContain('Checking holds\r\u001b[KStanding holds (1)');
    expect(plain.replaceAll('\u001b[K', '')).not.toContain('\u001b');
  });

  test('warns of what an account may not read, and scans the rest', async () => {
    const { api, admin } = scene;
    const group = 'rbac.authorization.k8s.io';
    const head = (kind: string) => ({
      apiVersion: `${group}/v1`,
      kind,
      metadata: { namespace: 'data', name: 'viewer' },
    });
    const rules = [
      { apiGroups: ['', 'apps'], resources: ['pods', 'statefulsets', 'configmaps'], verbs: ['get', 'list'] },
    ];
    await api.create({ ...head('Role'), rules });
    const subjects = [{ kind: 'ServiceAccount', name: 'default' }];
    await api.create({ ...head('RoleBinding'), subjects, roleRef: { apiGroup: group, kind: 'Role', name: 'viewer' } });
    const { status } = await api.request('POST', '/api/v1/namespaces/data/serviceaccounts/default/token', { spec: {} });
    const viewer = createApi(() => ({ ...admin, token: status.token }));
    await eventually(() => viewer.list('v1', 'Pod', { namespace: 'data' }));

    const result = await json([], tempFile('kubeconfig', kubeconfigText(admin, { token: status.token }, 'data')));

    expect(titles(result)).toEqual(['stuck-rollout StatefulSet data/crashing', 'stuck-rollout StatefulSet data/db']);
    expect(result.warnings.map((it) => it.split('. ')[0])).toEqual([
      'APIServices were not checked',
      "CRDs' conversion webhooks were not checked",
      expect.stringContaining('chartsweep-field-holds'),
      'MutatingWebhookConfigurations were not checked',
      'Releases whose records are secrets were not checked',
      'ValidatingWebhookConfigurations were not checked',
    ]);
  });

  test('a scan that is cut off fails, and gives what it had found', async () => {
    const proxy = await faultProxy({ kubeconfig: scene.kubeconfig, hook: () => ({ status: 401 }) });
    expect(await scan(['-A'], proxy.kubeconfig)).toMatchObject({ code: 1, stdout: '' });
    proxy.hook = ({ path }) => (path.endsWith('/secrets') ? { status: 401 } : 'pass');
    const { stdout } = expectExit(await scan(['-A', '--exit-code'], proxy.kubeconfig), 1);
    expect(stdout).toMatch(/^Dead APIs \(3\).*Warning: The scan did not finish/s);
  });

  test('its plan removes what it lists, and a second scan shows only what was left to a person', async () => {
    const { api, kubeconfig } = scene;
    const { stdout: plan } = expectExit(await scan(['-A', '-o', 'plan']), 0);
    for (const title of FOR_A_PERSON) expect(plan).toContain(`\n# ${title.replace(' ', ': ')}. `);
    expect(plan.replace(/^#.*/gm, '')).not.toContain('allow');
    const uncommented = plan.replace(/^# (?=- | {2}\w)/gm, '');
    expect((await chartsweep(['validate'], { plan: uncommented })).stdout).toBe('The plan is valid: 12 steps.\n');

    const [ran] = await Promise.all([
      chartsweep(['run', '-', '-o', 'json'], { kubeconfig, input: plan }),
      planted.startReplacement(),
    ]);

    const results = expectExit(ran, 0).report.steps.flatMap(({ objects }) =>
      objects.map((it) => `${it.outcome} ${it.name}`),
    );
    const names = PLANNED.map((it) => it.split(/[ /]/).at(-1)).map((it) => (it === 'db' ? 'db-0' : it));
    expect(results.sort()).toEqual(names.map((it) => `deleted ${it}`).sort());
    expect(titles(await json(['-A']))).toEqual(FOR_A_PERSON);
    await api.remove(object('Pod', 'old-api-1', { namespace: 'shop' }));
  });

  test('the command that it gives for a finding mends it, on the cluster that was scanned', async () => {
    const args = ['-A', '--kubeconfig', scene.kubeconfig];
    const before = await json(args);
    await scene.api.remove({ apiVersion: 'apiregistration.k8s.io/v1', kind: 'APIService', name: 'v1.slow.test' });
    for (const name of ['expired', 'pods-down', 'queue', 'ollama', 'old-shared', 'lost']) {
      // No controller makes the restored workload ready.
      await shell(about(before, name).command.replace('restore: {', 'restore: {wait: false, '));
    }
    expect((await json(args)).findings.map(({ name }) => name)).toEqual([
      'relics.example.test',
      'crashing',
      'old-data',
      'old-login',
    ]);
  });

  test('a corrupt record or a dead API is a warning, and nothing of a Secret is printed', async () => {
    const { api } = scene;
    const asHelm = (manifest) => api.create(manifest, { fieldManager: 'helm' });
    const left = (release: string) =>
      asHelm(object('ConfigMap', `${release}-old`, { namespace: 'default', annotations: marks('default', release) }));
    const corrupt = (name: string, version: number, status: string) =>
      asHelm({
        ...record('default', name, version, [], { status }),
        data: { release: btoa(btoa(`{"config": ${PASSWORD}`)) },
      });
    const spec = {
      group: 'dead.test',
      version: 'v1',
      groupPriorityMinimum: 1,
      versionPriority: 1,
      insecureSkipTLSVerify: true,
      service: { namespace: 'shop', name: 'down' },
    };
    await api.create({
      apiVersion: 'apiregistration.k8s.io/v1',
      kind: 'APIService',
      metadata: { name: 'v1.dead.test' },
      spec,
    });
    await corrupt('broken', 1, 'deployed');
    await corrupt('scarred', 1, 'superseded');
    const unreachable = [
      ['dead.test', 'Ghost'],
      ['example.test', 'Relic'],
    ].map(([group, kind]) => ({ apiVersion: `${group}/v1`, kind, metadata: { name: 'a' } }));
    await asHelm(
      record('default', 'scarred', 2, [object('Secret', 'login', {}, { stringData: { PASSWORD } }), ...unreachable]),
    );
    await asHelm(record('default', 'busy', 1, [idle('busy')], { status: 'pending-install' }));
    await asHelm(record('default', 'removed', 1, [object('ConfigMap', 'removed-old')], { status: 'uninstalled' }));
    await api.create(
      object('ConfigMap', 'chartsweep-holds', { namespace: 'default' }, { data: { 'state.json': '{' } }),
    );
    for (const release of ['broken', 'scarred', 'removed']) await left(release);
    await asHelm(object('Secret', 'removed-key', { namespace: 'default', annotations: marks('default', 'removed') }));

    const outputs = [];
    for (const format of ['json', 'text', 'plan'])
      outputs.push(expectExit(await scan(['-A', '-o', format, '--log-level=trace']), 0));

    const result = JSON.parse(outputs[0].stdout);
    expect(titles(result).filter((it) => it.includes(' default/'))).toEqual([
      'missing Secret default/login',
      'orphaned ConfigMap default/removed-old',
      'orphaned ConfigMap default/scarred-old',
      'orphaned Secret default/removed-key',
    ]);
    expect(about(result, 'removed-key').next).toMatch(/The guard "no-backup" stops it: .*allow/);
    expect(about(result, 'removed-old')).toMatchObject({
      planned: false,
      message: expect.stringContaining('was uninstalled'),
    });
    expect(result.warnings).toEqual(
      [
        'ConfigMap default/chartsweep-holds cannot be read',
        'Ghost in dead.test were not looked for, since APIService v1.dead.test is unavailable',
        'Relic in example.test were not looked for, since its conversion webhook is dead',
        'Release default/broken was not checked for orphans',
        'Release default/busy has been pending-install',
        'sh.helm.release.v1.broken.v1 (it is not valid JSON)',
        'sh.helm.release.v1.scarred.v1 (it is not valid JSON)',
      ].map((it) => expect.stringContaining(it)),
    );
    for (const { stdout, stderr } of outputs) {
      for (const warning of ['Ghost in dead.test', 'default/broken']) expect(stdout).toContain(warning);
      for (const text of [PASSWORD, btoa(PASSWORD)]) expect(stdout + stderr).not.toContain(text);
    }

    // This account cannot know beforehand that the API is dead.
    const hook = ({ path }) => (path.endsWith('/apiservices') ? { status: 403 } : 'pass');
    const proxy = await faultProxy({ kubeconfig: scene.kubeconfig, hook });
    const blind = await json(['-n', 'default', '--pending-for', '0'], proxy.kubeconfig);
    expect(blind.warnings).toContainEqual(expect.stringContaining('Ghost in dead.test were not looked for. '));
    expect(blind.findings.map(({ name }) => name)).toEqual([
      'busy',
      'a',
      'login',
      'removed-old',
      'scarred-old',
      'removed-key',
    ]);
    expect(about(blind, 'busy').command).toBe('helm rollback busy 1 -n default');
  });

  test('plans nothing that somebody still claims, and no step that could reach further than its findings', async () => {
    const { api, kubeconfig } = scene;
    const asHelm = (manifest) => api.create(manifest, { fieldManager: 'helm' });
    const made = (kind: string, name: string, annotations = {}, namespace = 'flux') =>
      asHelm(object(kind, name, { namespace, annotations: { ...marks(namespace, 'twins'), ...annotations } }));
    const back = { namespace: 'flux', name: 'back' };
    const wanted = webhook('wanted', 'orders', {
      service: { namespace: 'flux', name: 'lost' },
      annotations: marks('flux', 'twins'),
    });
    for (const namespace of ['flux', 'kube-system']) await asHelm(record(namespace, 'twins', 1, [wanted]));
    await asHelm(wanted);
    await made('ConfigMap', 'no');
    await made('ServiceAccount', '1.10');
    await made('ServiceAccount', 'no', { 'helm.sh/resource-policy': 'keep' });
    await made('ConfigMap', 'system', {}, 'kube-system');
    await asHelm({
      apiVersion: 'rbac.authorization.k8s.io/v1',
      kind: 'ClusterRole',
      metadata: { name: 'read:*', annotations: marks('flux', 'twins') },
    });
    await asHelm(
      object(
        'Service',
        'called',
        { namespace: 'flux', annotations: marks('flux', 'server') },
        { spec: { ports: [{ port: 443 }] } },
      ),
    );
    await asHelm(record('flux', 'server', 1, [idle('server')]));
    await api.create(webhook('caller', 'orders', { service: { namespace: 'flux', name: 'called' } }));
    await api.create(webhook('returns', 'orders', { service: back }));
    await api.create(webhook('marked', 'parcels', { service: back, annotations: { 'chartsweep/keep': 'true' } }));
    for (const name of ['twin-a', 'twin-b']) await api.create(webhook(name, 'twins'));

    const result = await json(['-A']);
    const { stdout: plan } = await scan(['-n', 'flux', '-o', 'plan']);
    await api.create(object('Service', back.name, back, { spec: { ports: [{ port: 443 }] } }));
    const { report } = expectExit(await chartsweep(['run', '-o', 'json'], { kubeconfig, plan }), 0);

    for (const name of ['wanted', 'marked', 'twin-a', 'system', 'called'])
      expect(about(result, name), name).toMatchObject({ planned: false });
    expect(
      report.steps
        .map(({ status, objects }) => [status, ...objects.map((it) => `${it.outcome} ${it.kind} ${it.name}`).sort()])
        .sort(),
    ).toEqual([
      ['skipped'],
      ['succeeded', 'deleted ClusterRole read:*', 'deleted ConfigMap no', 'deleted ServiceAccount 1.10'],
    ]);
  });

  test("tells a program that embeds Helm from one that copies its marks or changes Helm's objects", async () => {
    const { api } = scene;
    await api.create(object('Namespace', 'embedded'));
    const [wanted, dropped, copy, edited] = ['wanted', 'dropped', 'copy', 'edited'].map((name) =>
      object('ConfigMap', name, { namespace: 'embedded', annotations: marks('embedded', 'app') }),
    );
    const records = [
      record('embedded', 'app', 1, [wanted, dropped], { status: 'failed' }),
      record('embedded', 'app', 2, [wanted]),
    ];
    for (const it of [...records, wanted, dropped, copy]) await api.create(it, { fieldManager: 'installer' });
    await api.create(edited, { fieldManager: 'helm' });
    await api.patch(edited, { data: { a: 'b' } }, { fieldManager: 'an-operator' });

    const { findings } = await json(['-n', 'embedded']);

    expect(findings).toMatchObject([
      { name: 'dropped', planned: true },
      { name: 'edited', planned: false, message: expect.stringContaining('"an-operator" has changed its content') },
    ]);
  });

  test('lists every kind of hold, says that its holder is gone, and gives the command that ends it', async () => {
    const { api, kubeconfig } = scene;
    await api.create(object('Namespace', 'held'));
    const jobTemplate = { spec: { template: { spec: podSpec({ pod: { restartPolicy: 'Never' } }) } } };
    await api.create({
      ...object('CronJob', 'report', { namespace: 'held' }),
      apiVersion: 'batch/v1',
      spec: { schedule: '@yearly', jobTemplate },
    });
    const plan = [
      { scaleDown: { resources: ['cronjobs.batch'], names: ['report'] } },
      { hold: { resources: ['namespaces'], names: ['held'], set: { '/metadata/labels/paused': 'now' } } },
    ];
    expectExit(await chartsweep(['run', '-n', 'held', '--release', 'removed'], { kubeconfig, plan }), 0);

    const result = await json(['-n', 'held']);

    expect(titles(result)).toEqual(['standing-hold Namespace held', 'standing-hold CronJob held/report']);
    for (const { message } of result.findings) expect(message).toMatch(/held by held\/removed for .*it is gone/);
    const [ofNamespace, ofCronJob] = result.findings.map(({ command }) => command);
    const env = { KUBECONFIG: kubeconfig };
    await shell(ofCronJob, env);
    // The namespace's editors could have written that hold, and may not change a Namespace.
    await expect(shell(ofNamespace, env)).rejects.toThrow('--confirm');
    const { digest } = JSON.parse((await shell(`${ofNamespace} --dry-run -o json`, env)).stdout);
    await shell(`${ofNamespace} --confirm ${digest}`, env);
    expect(titles(await json(['-n', 'held']))).toEqual([]);
  });

  describe('plans no loss of what is in use', () => {
    const asHelm = (manifest) => scene.api.create(manifest, { fieldManager: 'helm' });
    const made = (kind: string, namespace: string, name: string, release: string, rest = {}) =>
      asHelm(object(kind, name, { namespace, annotations: marks(namespace, release) }, rest));
    const apiService = (group: string, service: object) => ({
      apiVersion: 'apiregistration.k8s.io/v1',
      kind: 'APIService',
      metadata: { name: `v1.${group}` },
      spec: { group, version: 'v1', groupPriorityMinimum: 1, versionPriority: 1, insecureSkipTLSVerify: true, service },
    });

    test('when a configuration or an APIService has changed since the scan', async () => {
      const { api, kubeconfig } = scene;
      await api.create(object('Namespace', 'moving'));
      const [service, next] = ['old', 'new'].map((name) => ({ namespace: 'moving', name }));
      await api.create(object('Service', 'new', next, { spec: { ports: [{ port: 443 }] } }));
      const moved = await api.create(webhook('moved', 'moves', { service }));
      const aggregated = await api.create(apiService('moved.test', service));
      await eventually(async () => Boolean((await api.get(aggregated))?.status?.conditions));
      const url = { clientConfig: { url: 'https://hook.moving.svc', caBundle: btoa(scene.admin.ca) } };
      await api.create(webhook('deployed', 'twice', { ...url, annotations: marks('moving', 'app') }));
      const grown = await api.create(webhook('grown', 'twice', url));
      const { stdout: plan } = await scan(['-n', 'moving', '-o', 'plan']);
      await api.patch(moved, { webhooks: webhook('moved', 'moves', { service: next }).webhooks });
      await api.patch(aggregated, { spec: { service: next } });
      await api.patch(grown, { webhooks: webhook('grown', 'more', url).webhooks });

      const { report } = expectExit(await chartsweep(['run', '-o', 'json'], { kubeconfig, plan }), 0);

      expect(report.steps.map(({ status }) => status)).toEqual(['skipped', 'skipped', 'skipped']);
      await api.remove(aggregated);
    });

    test("by a copy of a release's records in another namespace", async () => {
      for (const name of ['live', 'restored']) await scene.api.create(object('Namespace', name));
      const [first, second] = ['first', 'second'].map((name) => object('ConfigMap', name));
      await asHelm(record('restored', 'app', 1, [first], { home: 'live' }));
      await asHelm(record('live', 'app', 2, [first, second]));
      await made('ConfigMap', 'live', 'second', 'app');
      const hook = ({ path }) => (/^\/api\/v1\/(secrets|configmaps)/.test(path) ? { status: 403 } : 'pass');
      const narrow = await faultProxy({ kubeconfig: scene.kubeconfig, hook });

      for (const kubeconfig of [scene.kubeconfig, narrow.kubeconfig]) {
        expect(await json(['-n', 'restored'], kubeconfig)).toMatchObject({
          findings: [],
          warnings: [
            expect.stringContaining('Release live/app was not checked for orphans, since it has records both'),
          ],
        });
      }
    });

    test('by another release, an APIService or a CRD', async () => {
      const { api } = scene;
      await api.create(object('Namespace', 'needed'));
      for (const name of ['taker', 'aggregated', 'converting']) await asHelm(record('needed', name, 1, [idle(name)]));
      await asHelm(record('needed', 'sharer', 1, [object('ConfigMap', 'common')]));
      await made('ConfigMap', 'needed', 'common', 'taker');
      for (const name of ['aggregated', 'converting'])
        await made('Service', 'needed', name, name, { spec: { ports: [{ port: 443 }] } });
      const aggregated = await api.create(apiService('needed.test', { namespace: 'needed', name: 'aggregated' }));
      await api.create(definition('Heirloom', { namespace: 'needed', name: 'converting' }));

      const { findings } = await json(['-n', 'needed']);

      expect(findings.filter(({ reason }) => reason === 'orphaned')).toMatchObject([
        { name: 'common', planned: false, next: expect.stringContaining('needed/sharer') },
        { name: 'aggregated', planned: false, next: expect.stringContaining('APIService v1.needed.test') },
        { name: 'converting', planned: false, next: expect.stringContaining('heirlooms.example.test') },
      ]);
      await api.remove(aggregated);
    });

    test('as a duplicate that catches more requests, and reports a dead one whose deletion is stuck', async () => {
      const { api } = scene;
      const clientConfig = { url: 'https://hook.alike.svc', caBundle: btoa(scene.admin.ca) };
      const annotations = marks('alike', 'app');
      await api.create(webhook('narrow', 'alike', { clientConfig, annotations, matchPolicy: 'Exact' }));
      await api.create(webhook('wide', 'alike', { clientConfig }));
      const service = { namespace: 'alike', name: 'gone' };
      for (const manifest of [webhook('lingering', 'alike', { service }), apiService('lingering.test', service)]) {
        const stuck = await api.create({ ...manifest, metadata: { ...manifest.metadata, finalizers: ['a.test/b'] } });
        const type = `${stuck.kind.toLowerCase()}s`;
        await api.request('DELETE', `/apis/${manifest.apiVersion}/${type}/${stuck.metadata.name}`);
      }

      expect((await json(['-n', 'alike'])).findings).toMatchObject([
        { name: 'lingering', planned: false, next: expect.stringContaining('a.test/b') },
        { name: 'v1.lingering.test', planned: false, next: expect.stringContaining('a.test/b') },
        { name: 'wide', planned: false, next: expect.stringContaining('matchPolicy') },
      ]);
    });
  });
});
