// The Helm plugin, as real Helm calls it. packaging.test.ts installs it.
import { randomBytes } from 'node:crypto';
import { readFileSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { gunzipSync, gzipSync } from 'node:zlib';
import { load } from 'js-yaml';
import { describe, expect } from 'vitest';
import { app, HELM_MAJORS, idle } from '../support/app.ts';
import { writeFiles } from '../support/cleanup.ts';
import { toolPath } from '../support/cluster/tools.ts';
import {
  api,
  cluster,
  createCrd,
  eventually,
  expectExit,
  faultProxy,
  helm,
  parentChart,
  projectRoot,
  run,
  serviceAccountToken,
  tempDir,
  tempFile,
  test,
  unique,
} from '../support/index.ts';

function plugin(major: 3 | 4, args: string[], { env, ...options }: Parameters<ReturnType<typeof helm>>[1] = {}) {
  const HELM_PLUGINS = tempDir();
  symlinkSync(projectRoot, join(HELM_PLUGINS, 'chartsweep'));
  return helm(major)(args, { allowFailure: true, ...options, env: { HELM_PLUGINS, ...env } });
}

const chartOf = (...templates: (string | object)[]) => parentChart({ dependency: false, templates });

/** It cannot change, so any value that is rendered differently from the deployed one is a blocker. */
const FROZEN = `apiVersion: v1
kind: ConfigMap
metadata: {name: frozen}
immutable: true
data:
  colour: {{ .Values.colour | default "none" }}
  password: {{ dig "data" "password" (randAlpha 12) (lookup "v1" "ConfigMap" .Release.Namespace "frozen") }}
  version: {{ .Capabilities.KubeVersion.Minor | quote }}`;

describe.for(HELM_MAJORS)('under Helm %i', (major) => {
  const preview = async (ns: string, chart: string, args: string[], code: number, options = {}) =>
    JSON.parse(
      expectExit(
        await plugin(major, ['chartsweep', 'preview', 'shop', chart, '-n', ns, '-o', 'json', ...args], options),
        code,
      ).stdout,
    );
  const reasonsIn = ({ blockers }) => blockers.map(({ reason }) => reason).sort();

  test('preview renders as the upgrade would, with lookup and reused values, and changes nothing', async ({ ns }) => {
    await app(major, ns).deploy([FROZEN], { args: ['--set', 'colour=red'] });
    const [chart, proxy] = [chartOf(FROZEN), await faultProxy()];

    expect(await preview(ns, chart, ['--dry-run=none', '--kubeconfig', proxy.kubeconfig], 0)).toMatchObject({
      operation: 'upgrade',
      revision: 2,
      blockers: [],
    });
    expect(proxy.requests.length).toBeGreaterThan(0);
    expect(await api.list('v1', 'Secret', { namespace: ns })).toHaveLength(1);
    expect(reasonsIn(await preview(ns, chart, ['--set', 'other=1'], 3))).toEqual(['immutable']);
    await preview(ns, chart, ['--set', 'other=1', '--reuse-values', '--version', '1.0.0', '--wait'], 0);
    await preview(ns, chart, ['-f', '-'], 0, { input: 'colour: red' });
  });

  test('preview reads values from pipes, also when Helm has to render twice', async ({ ns }) => {
    const args = ['--set', 'colour=red,size=big'];
    const sized = `${FROZEN.replace(/ {2}password.*\n/, '')}\n  size: {{ .Values.size | default "none" }}`;
    await app(major, ns).deploy([sized], { args });
    const chart = chartOf(sized, { apiVersion: 'nowhere.test/v1', kind: 'Thing', metadata: { name: 'a' } });
    const HELM_PLUGINS = tempDir();
    symlinkSync(projectRoot, join(HELM_PLUGINS, 'chartsweep'));
    const env = { ...process.env, HELM_PLUGINS, KUBECONFIG: cluster.kubeconfig };
    const command = `"$0" chartsweep preview shop ${chart} -n ${ns} -o json`;

    for (const script of [
      `${command} -f <(echo 'colour: red') --set-file size=<(printf big)`,
      // zsh gives low numbers, which Node does not pass on.
      `echo 'size: big' | ${command} -f /dev/fd/11,/dev/stdin 11< <(echo 'colour: red')`,
    ]) {
      const { stdout } = await run('bash', ['-c', script, await toolPath(`helm${major}`)], { env, allowFailure: true });
      expect(reasonsIn(JSON.parse(stdout))).toEqual(['unknown-type']);
    }
  });

  test('a chart and its values are completed as files, and flags may be written with "="', async ({ ns }) => {
    for (const words of [
      ['shop', './shop', '-f'],
      ['--install', 'shop'],
    ])
      expect((await plugin(major, ['__complete', 'chartsweep', 'preview', ...words, ''])).stdout).toBe(':0\n');
    const { stdout } = await plugin(major, ['chartsweep', 'scan', '-n', ns, '-o=json']);
    expect(JSON.parse(stdout).kind).toBe('Scan');
  });

  test("preview lists every blocker where Helm's own dry run fails", async ({ ns }) => {
    await app(major, ns).deploy([FROZEN], { args: ['--set', 'colour=red'] });
    const record = await api.get({
      apiVersion: 'v1',
      kind: 'Secret',
      namespace: ns,
      name: 'sh.helm.release.v1.shop.v1',
    });
    await api.create(idle('theirs', { ns }));
    const unknown = { apiVersion: 'nowhere.test/v1', kind: 'Thing', metadata: { name: 'a' } };

    const both = await preview(ns, chartOf(idle('theirs'), unknown), [], 3);
    expect(reasonsIn(both)).toEqual(['not-owned', 'unknown-type']);

    const decode = (text: string) => Buffer.from(text, 'base64');
    const release = JSON.parse(gunzipSync(decode(decode(record.data.release).toString())).toString());
    const pending = { ...release, version: 2, info: { ...release.info, status: 'pending-upgrade' } };
    const labels = { ...record.metadata.labels, version: '2', status: 'pending-upgrade' };
    const metadata = { namespace: ns, name: 'sh.helm.release.v1.shop.v2', labels };
    await api.create({
      ...record,
      metadata,
      data: { release: btoa(gzipSync(JSON.stringify(pending)).toString('base64')) },
    });
    // The values are still reused, and lookup still works.
    expect(reasonsIn(await preview(ns, chartOf(FROZEN), [], 3))).toEqual(['pending-release']);
    expect(reasonsIn(await preview(ns, chartOf(FROZEN, unknown), ['--set=a=b', '--reuse-values'], 3))).toEqual([
      'pending-release',
      'unknown-type',
    ]);
  });

  test("values that YAML would change are reused as they are where Helm's own dry run fails", async ({ ns }) => {
    const chart = chartOf(
      'apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\nimmutable: true\ndata: {a: x{{ sha1sum .Values.odd }} }',
    );
    await app(major, ns).run(['install', 'shop', chart, '--set-string', 'odd=a\x7f\x85 b\x9b \u2028 c']);
    writeFiles(chart, { 'templates/thing.yaml': '{apiVersion: nowhere.test/v1, kind: Thing, metadata: {name: a}}' });
    expect(reasonsIn(await preview(ns, chart, [], 3))).toEqual(['unknown-type']);
  });

  test("a subchart gets the true revision where Helm's own dry run fails, too", async ({ ns }) => {
    const stamped =
      'apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\nimmutable: true\ndata: {at: r{{ .Release.Revision }} }';
    const chart = chartOf();
    writeFiles(chart, {
      'charts/part/Chart.yaml': '{apiVersion: v2, name: part, version: 1.0.0}',
      'charts/part/templates/a.yaml': stamped,
    });
    await app(major, ns).run(['install', 'shop', chart]);
    writeFiles(chart, { 'templates/thing.yaml': '{apiVersion: nowhere.test/v1, kind: Thing, metadata: {name: a}}' });

    const result = await preview(ns, chart, [], 3);

    expect(reasonsIn(result)).toEqual(['immutable', 'unknown-type']);
    expect(result.blockers.flatMap(({ fields = [] }) => fields)).toEqual([{ path: 'data.at', from: 'r1', to: 'r2' }]);
  });

  test("preview takes a chart that renders nothing, and Helm's own output and timeout", async ({ ns }) => {
    await app(major, ns).deploy([idle('web')]);
    const args = ['chartsweep', 'preview', 'shop', chartOf(), '-n', ns];

    const { stdout } = expectExit(await plugin(major, [...args, '-o', 'table', '--timeout', '0']), 0);

    expect(stdout).toMatch(/renders nothing, so Helm will delete 1 object.*would pass/s);
    expect(expectExit(await plugin(major, [...args, '--timeout', 'soon']), 2).stderr).toContain('--timeout');
  });

  test("a failure of Helm's dry run is a blocker, or else keeps the upgrade from passing", async ({ ns }) => {
    const { apiVersion, kind, definition } = await createCrd();
    await app(major, ns).deploy([idle('web'), { apiVersion, kind, metadata: { name: 'a' } }]);

    const laterFails = chartOf(idle('web'), '{{ if gt .Release.Revision 1 }}{{ fail "too late" }}{{ end }}');
    const { stderr } = expectExit(await plugin(major, ['chartsweep', 'preview', 'shop', laterFails, '-n', ns]), 2);
    expect(stderr).toMatch(/Helm cannot render the chart: .*too late/);

    // Helm's own dry run is the first to read the new object.
    let reads = 0;
    const proxy = await faultProxy({
      hook: ({ path }) => (path.endsWith('/configmaps/new') && ++reads === 1 ? { status: 400 } : 'pass'),
    });
    const added = chartOf(idle('web'), { apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'new' } });
    const { unchecked } = await preview(ns, added, ['--kubeconfig', proxy.kubeconfig], 1);
    expect(unchecked).toMatchObject([{ kind: 'Release', message: expect.stringContaining("Helm's dry run failed") }]);

    await api.remove(definition);
    await eventually(async () =>
      expect(reasonsIn(await preview(ns, chartOf(idle('web')), [], 3))).toEqual(['removed-api']),
    );
  });

  test('preview covers an install, with its own CRDs, and knows the size of the record', async ({ ns }) => {
    const group = `${unique('group')}.test`;
    const chart = chartOf({ apiVersion: `${group}/v1`, kind: 'Widget', metadata: { name: 'a' } });
    const schema = { openAPIV3Schema: { type: 'object' } };
    const spec = {
      group,
      scope: 'Namespaced',
      names: { kind: 'Widget', plural: 'widgets' },
      versions: [{ name: 'v1', served: true, storage: true, schema }],
    };
    const definition = {
      apiVersion: 'apiextensions.k8s.io/v1',
      kind: 'CustomResourceDefinition',
      metadata: { name: `widgets.${group}` },
      spec,
    };
    writeFiles(chart, { 'crds/widgets.yaml': JSON.stringify(definition) });

    const { stderr } = expectExit(await plugin(major, ['chartsweep', 'preview', 'shop', chart, '-n', ns]), 2);
    expect(stderr).toContain('add --install');
    const { stdout } = await plugin(major, ['chartsweep', 'preview', 'shop', chart, '-n', ns, '-i', '-o', 'json']);
    expect(JSON.parse(stdout)).toMatchObject({ operation: 'install', blockers: [] });
    expect(await api.get(definition)).toBeUndefined();

    // A file that is never rendered is in the record all the same.
    const heavy = chartOf(idle('web'));
    writeFiles(heavy, { 'logo.png': randomBytes(800_000) });
    const { blockers } = await preview(ns, heavy, ['--install'], 3);
    expect(blockers).toMatchObject([{ message: expect.stringContaining('its limit is 1024 KiB') }]);
    const real = await app(major, ns).run(['install', 'shop', heavy], true);
    expect(real.stderr).toMatch(/too long/i);
  });

  test("preview shows what the chart's hooks would do, also as Markdown", async ({ ns }) => {
    await app(major, ns).deploy([idle('web'), idle('old')]);
    const steps = [{ delete: { resources: ['deploy'], names: ['old'] }, events: ['pre-upgrade'] }];
    const chart = parentChart({ templates: [idle('web')], values: { chartsweep: { steps } } });

    const { stdout } = await plugin(major, ['chartsweep', 'preview', 'shop', chart, '-n', ns, '-o', 'markdown']);

    expect(stdout).toContain('would pass');
    expect(stdout).toContain(`- Step \`delete\`: \`Deployment ${ns}/old\` **deleted**`);
    expect((await preview(ns, chart, ['--no-hooks'], 0)).runs).toEqual([]);
  });

  test("a chart's own mistake, or an unknown flag, is said in Helm's words", async ({ ns }) => {
    const args = ['chartsweep', 'preview', 'shop', chartOf('{{ fail "set a password" }}'), '-i', '-n', ns];
    expect(expectExit(await plugin(major, args), 2).stderr).toMatch(/Helm cannot render the chart: .*set a password/);
    expect(expectExit(await plugin(major, [...args, '--reuse-valeus']), 2).stderr).toContain(
      'unknown flag: --reuse-valeus',
    );
  });

  test("other commands get Helm's namespace, context, kubeconfig and driver, and print Helm's commands", async ({
    ns,
  }) => {
    const env = { HELM_DRIVER: 'configmap' };
    await app(major, ns, 'shop', env).deploy([idle('web')]);
    const config = load(readFileSync(cluster.kubeconfig, 'utf8'));
    const contexts = [{ name: 'other', context: { ...config.contexts[0].context, namespace: ns } }];
    const kubeconfig = tempFile('config', JSON.stringify({ ...config, contexts, 'current-context': undefined }));
    const place = ['--kubeconfig', kubeconfig, '--kube-context', 'other'];
    const options = {
      kubeconfig: '/nonexistent',
      env,
      input: 'steps: [{delete: {resources: [deploy], names: [web]}}]',
    };

    const { stdout } = expectExit(await plugin(major, ['chartsweep', 'run', '-', ...place], options), 0);
    const [, command] = /helm (chartsweep undo .*)/.exec(stdout);
    const id = command.split(' ').find((word) => /^\d/.test(word));
    const completed = await plugin(major, ['__complete', 'chartsweep', ...place, 'undo', ''], options);
    expect(completed.stdout).toContain(`${id}\t`);
    expectExit(await plugin(major, command.split(' '), options), 0);
    expect(await api.get(idle('web', { ns }))).toBeDefined();

    const rbac = await plugin(major, ['chartsweep', 'rbac', '-', '--release', 'shop', ...place], {
      ...options,
      input: 'steps: [{prune: {}}]',
    });
    expect(rbac.stdout).toMatch(/- configmaps\n +verbs:\n +- get\n +- list/);
    expect((await plugin(major, ['chartsweep', '--help'])).stdout).toMatch(/^Usage: helm chartsweep /);
    expect(expectExit(await plugin(major, ['chartsweep', 'scan', '--context', 'other']), 2).stderr).toContain(
      '--kube-context',
    );
  });

  test("Helm's --kube-* flags choose the server and the identity", async ({ ns }) => {
    const { cluster: entry } = load(readFileSync(cluster.kubeconfig, 'utf8')).clusters[0];
    const authority = entry['certificate-authority'] ?? tempFile('ca.crt', atob(entry['certificate-authority-data']));
    const direct = [
      '--kube-apiserver',
      entry.server,
      '--kube-ca-file',
      authority,
      '--kube-token',
      await serviceAccountToken(ns, 'nobody'),
    ];
    const history = ['chartsweep', 'history', '-n', ns];

    expect(expectExit(await plugin(major, [...history, ...direct], { kubeconfig: '' }), 3).stderr).toContain(
      `${ns}:nobody`,
    );
    expect(expectExit(await plugin(major, [...history, '--kube-as-user', 'jane']), 3).stderr).toContain('jane');
    expectExit(await plugin(major, [...history, '--kube-as-user', 'jane', '--kube-as-group', 'system:masters']), 0);
  });
});

test('the plugin says so if Node is missing or too old', async () => {
  const script = join(projectRoot, 'plugins/helm.sh');
  const missing = await run('/bin/sh', [script, 'scan'], { env: { PATH: tempDir() }, allowFailure: true });
  expect(expectExit(missing, 2).stderr).toContain('needs Node.js, and "node" is not on PATH');

  const asOld = tempFile('old.cjs', "Object.defineProperty(process.versions, 'node', { value: '20.9.0' });");
  const env = { PATH: process.env.PATH, NODE_OPTIONS: `--require "${asOld}"` };
  const old = await run('/bin/sh', [script, 'scan'], { env, allowFailure: true });
  expect(expectExit(old, 2).stderr).toMatch(/needs Node.js 20.20 or later, and .* is 20.9.0/);
});
