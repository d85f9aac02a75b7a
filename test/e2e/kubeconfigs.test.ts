import { chmodSync, readFileSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { dump } from 'js-yaml';
import { describe, expect } from 'vitest';
import { base64 } from '../support/cluster/kubeconfig.ts';
import { createPki, readPem } from '../support/cluster/pki.ts';
import { connectProxy } from '../support/connect-proxy.ts';
import {
  chartsweep,
  cluster,
  eventually,
  expectExit,
  faultProxy,
  kubeconfigText,
  kubectl,
  run,
  tempDir,
  tempFile,
  test,
} from '../support/index.ts';
import { CHORE, oneChore } from '../support/one-chore.ts';
import { historyOf } from '../support/state.ts';

const admin = () => ({ token: cluster.admin.token });
const trusted = () => ({ server: cluster.admin.server, 'certificate-authority-data': base64(cluster.admin.ca) });

const config = (server: object, user: object = admin(), namespace?: string) =>
  dump({
    'current-context': 'here',
    clusters: [{ name: 'here', cluster: server }],
    users: [{ name: 'me', user }],
    contexts: [{ name: 'here', context: { cluster: 'here', user: 'me', namespace } }],
  });

/** A kubeconfig with other files beside it. */
const beside = (text: string, files: Record<string, string> = {}) =>
  join(tempDir({ config: text, ...files }), 'config');

describe('finding the cluster', () => {
  test("several files in KUBECONFIG merge as in kubectl, and the context's namespace is the run's", async ({ ns }) => {
    const chore = await oneChore(ns);
    const dir = tempDir({
      empty: '',
      first: dump({ 'current-context': 'mine', users: [{ name: 'me', user: admin() }], clusters: null }),
      second: dump({ contexts: [{ name: 'mine', context: { cluster: 'here', user: 'me', namespace: ns } }] }),
      third: config(trusted(), { token: 'shadowed' }, 'shadowed'),
    });
    const kubeconfig = ['missing', 'empty', 'first', 'second', 'third'].map((it) => join(dir, it)).join(delimiter);
    expect((await kubectl(['get', 'configmap', 'legacy', '-o', 'name'], { kubeconfig })).stdout).toContain('legacy');
    await chore.expectDone(await chartsweep(['run', '-o', 'json'], { plan: CHORE, kubeconfig }));
  });

  test('--kubeconfig, --context and -n each win over what they replace', async ({ ns }) => {
    const chore = await oneChore(ns);
    const file = beside(config(trusted(), admin(), 'elsewhere').replace('current-context: here', 'current-context: x'));
    const args = ['--kubeconfig', file, '--context', 'here'];
    await chore.expectDone(await chore.run({ args, kubeconfig: tempFile('config', 'not: [yaml') }));
  });

  test('~/.kube/config is the default, also as PowerShell saves it', async ({ ns }) => {
    const chore = await oneChore(ns);
    const text = `\ufeff${config(trusted()).replaceAll('\n', '\r\n')}`;
    const HOME = tempDir({ '.kube/config': Buffer.from(text, 'utf16le') });
    await chore.expectDone(await chore.run({ kubeconfig: false, env: { HOME } }));
  });

  test('an IPv6 address works with verification on', async ({ ns }) => {
    const chore = await oneChore(ns);
    await chore.expectDone(await chore.run({ kubeconfig: (await faultProxy({ host: '::1' })).kubeconfig }));
  });

  test.for(['127.0.0.1', '::1'] as const)(
    'a server at %s that is not trusted gets no request',
    async (host, { ns }) => {
      const [proxy, other] = [await faultProxy({ host }), tempDir()];
      await createPki(other);
      const wrongAuthority = kubeconfigText({ ...proxy, ca: readPem(other, 'ca.crt') }, admin());
      const wrongName = config({ ...trusted(), server: proxy.server, 'tls-server-name': 'other.test' });
      for (const text of [wrongAuthority, wrongName]) {
        const { stderr } = expectExit(
          await chartsweep(['holds', '-n', ns], { kubeconfig: beside(text), plain: true }),
          1,
        );
        expect(stderr).toMatch(/^error: .*cert/);
      }
      expect(proxy.requests).toEqual([]);
    },
  );
});

describe('credentials', () => {
  const pems = () => ({ cert: readPem(cluster.dir, 'client.crt'), key: readPem(cluster.dir, 'client.key') });

  function withPlugin(script: string, interpreter = process.execPath, server = cluster.admin.server) {
    const exec = {
      apiVersion: 'client.authentication.k8s.io/v1',
      command: './bin/plugin',
      args: ['two words'],
      env: [{ name: 'PROFILE', value: 'work' }],
    };
    const kubeconfig = beside(config({ ...trusted(), server }, { exec }), {
      'bin/plugin': `#!${interpreter}\n${script}`,
    });
    chmodSync(join(kubeconfig, '../bin/plugin'), 0o755);
    return kubeconfig;
  }

  test("relative paths to a CA, a client certificate and a token start at the kubeconfig's directory", async ({
    ns,
  }) => {
    const server = { server: cluster.admin.server, 'certificate-authority': 'pki/ca' };
    const files = { 'pki/ca': cluster.admin.ca, ...pems(), token: `${cluster.admin.token}\r\n` };
    for (const user of [{ 'client-certificate': 'cert', 'client-key': './key' }, { tokenFile: 'token' }]) {
      expectExit(await chartsweep(['holds', '-n', ns], { kubeconfig: beside(config(server, user), files) }), 0);
    }
  });

  test.for(['token', 'certificate'])('an exec plugin that gives a %s is run once', async (kind, { ns }) => {
    const chore = await oneChore(ns);
    const { cert, key } = pems();
    const status = kind === 'token' ? admin() : { clientCertificateData: cert, clientKeyData: key };
    const calls = tempFile('calls', '');
    const kubeconfig = withPlugin(`
      const { apiVersion } = JSON.parse(process.env.KUBERNETES_EXEC_INFO);
      const call = [apiVersion, process.env.PROFILE, process.argv[2]].join();
      import('node:fs').then((fs) => fs.appendFileSync(${JSON.stringify(calls)}, call));
      console.log(JSON.stringify({ apiVersion, kind: 'ExecCredential', status: ${JSON.stringify(status)} }));`);
    await chore.expectDone(await chore.run({ kubeconfig }));
    expect(readFileSync(calls, 'utf8')).toBe('client.authentication.k8s.io/v1,work,two words');
  });

  test.for([
    ['fails', 'console.error("log in first"); process.exit(1)', 'What it printed is on standard error'],
    ['fails in silence', 'process.exit(1)', 'exit code 1, and printed no reason'],
    ['prints a bare token', 'console.log("s3cret")', 'did not print an ExecCredential'],
    ['prints other JSON', 'console.log(JSON.stringify({ token: "s3cret" }))', 'did not print an ExecCredential'],
  ])('an exec plugin that %s is reported', async ([, script = '', message = ''], { ns }) => {
    const chore = await oneChore(ns);
    const result = expectExit(await chore.run({ kubeconfig: withPlugin(script) }), 1);
    expect(result.report.steps).toMatchObject([{ reason: 'unauthorized', message: expect.stringContaining(message) }]);
    expect(result.stdout + result.stderr).not.toContain('s3cret');
  });

  test('an exec plugin that hangs meets the deadline, and is ended', async ({ ns }) => {
    const chore = await oneChore(ns);
    const pids = tempFile('pids', '');
    const kubeconfig = withPlugin(`echo $$ >>'${pids}'; exec sleep 600`, '/bin/sh');
    const { report } = expectExit(await chore.run({ kubeconfig, args: ['--timeout', '2s'] }), 1);
    expect(report.steps).toMatchObject([{ reason: 'timeout' }]);
    const list = readFileSync(pids, 'utf8').trim().split('\n').join();
    const states = async () => (await run('ps', ['-o', 'stat=', '-p', list], { allowFailure: true })).stdout;
    expect(list).toMatch(/^\d/);
    await eventually(async () => !/^[^Z]/m.test((await states()).trim()));
  });

  const answer = (status: object) =>
    `printf '%s' '${JSON.stringify({ apiVersion: 'client.authentication.k8s.io/v1', kind: 'ExecCredential', status })}'`;

  /** A plugin that runs the script for its first call, its second and so on, and then the last one again. */
  function scripted(...scripts: string[]) {
    const calls = tempFile('calls', '');
    const cases = scripts.map((script, index) => `${index + 1 < scripts.length ? index + 1 : '*'}) ${script};;`);
    return {
      script: `printf . >>'${calls}'; case $(wc -c <'${calls}') in ${cases.join(' ')} esac`,
      calls: () => readFileSync(calls).length,
    };
  }

  test("a login may take longer than a request's 20 s", async ({ ns }) => {
    const chore = await oneChore(ns);
    const result = await chore.run({ kubeconfig: withPlugin(`sleep 21; ${answer(admin())}`, '/bin/sh') });
    await chore.expectDone(result);
    expect(result.stderr).not.toContain('Trying again');
  });

  test('a plugin that leaves a browser running is not waited for', async ({ ns }) => {
    const [chore, open] = [await oneChore(ns), tempFile('open', '')];
    const browser = `while [ -e '${open}' ]; do sleep 1; done >/dev/null &`;
    await chore.expectDone(await chore.run({ kubeconfig: withPlugin(`${browser} ${answer(admin())}`, '/bin/sh') }));
  });

  test("a plugin's words do not break the log's lines", async ({ ns }) => {
    const chore = await oneChore(ns);
    const kubeconfig = withPlugin(`printf 'Logging in...' >&2; sleep 1; ${answer(admin())}`, '/bin/sh');
    expect((await chore.run({ kubeconfig })).stderr.split('\n')).toContain('Logging in...');
  });

  test('a renewal that fails is tried again, and the run carries on', async ({ ns }) => {
    const chore = await oneChore(ns);
    const { script, calls } = scripted(answer({ token: 'revoked' }), 'exit 1', answer(admin()));
    await chore.expectDone(await chore.run({ kubeconfig: withPlugin(script, '/bin/sh') }));
    expect(calls()).toBe(3);
  });

  test('after a plugin has failed a step, the next request runs it again', async ({ ns }) => {
    const chore = await oneChore(ns);
    const { script } = scripted(answer(admin()), 'exit 1', 'exit 1', 'exit 1', answer(admin()));
    const proxy = await faultProxy({ hook: ({ method }) => (method === 'DELETE' ? { status: 401 } : 'pass') });
    const kubeconfig = withPlugin(script, '/bin/sh', proxy.server);
    const { report } = expectExit(await chore.run({ kubeconfig }), 1);
    await chore.expectUntouched();
    expect(JSON.stringify(report)).toContain('exit code 1, and printed no reason');
    expect((await historyOf(ns)).runs).toMatchObject([{ run: report.run, status: 'failed' }]);
  });

  test('a credential that has expired is renewed before the server can refuse it', async ({ ns }) => {
    const chore = await oneChore(ns);
    const { cert, key } = pems();
    const expired = { ...admin(), expirationTimestamp: '2020-01-01T00:00:00Z' };
    const { script, calls } = scripted(answer(expired), answer({ clientCertificateData: cert, clientKeyData: key }));
    await chore.expectDone(await chore.run({ kubeconfig: withPlugin(script, '/bin/sh') }));
    expect(calls()).toBe(2);
  });

  test('the API server takes the whole of an impersonation as kubectl sends it', async ({ ns }) => {
    const user = { as: 'Zoë 李', 'as-uid': '42', 'as-groups': ['system:masters'], 'as-user-extra': { 'a/b': ['ü'] } };
    const [chore, proxy] = [await oneChore(ns), await faultProxy()];
    const kubeconfig = beside(config({ ...trusted(), server: proxy.server }, { ...admin(), ...user }));
    const whoami = JSON.parse((await kubectl(['auth', 'whoami', '-o', 'json'], { kubeconfig })).stdout);
    expect(whoami.status.userInfo).toMatchObject({ username: user.as, uid: '42', extra: user['as-user-extra'] });
    await chore.expectDone(await chore.run({ kubeconfig }));
    const sent = proxy.requests.map(({ headers }) =>
      JSON.stringify(['user', 'uid', 'group', 'extra-a%2fb'].map((name) => headers[`impersonate-${name}`])),
    );
    expect(new Set(sent).size).toBe(1);
  });

  test('impersonation is honoured', async ({ ns }) => {
    const chore = await oneChore(ns);
    const as = (user: object) => chore.run({ kubeconfig: beside(config(trusted(), { ...admin(), ...user })) });
    expectExit(await as({ as: 'guest' }), 3);
    await chore.expectDone(await as({ as: 'guest', 'as-groups': ['visitors', 'system:masters'] }));
  });
});

describe('redirects', () => {
  const redirecting = (status: number) =>
    faultProxy({
      hook: ({ path, query }) => ({
        status,
        headers: { location: `${cluster.admin.server}${path}?${new URLSearchParams(query)}` },
      }),
    });

  test('a run works through a gateway that answers everything with 307', async ({ ns }) => {
    const chore = await oneChore(ns);
    await chore.expectDone(await chore.run({ kubeconfig: (await redirecting(307)).kubeconfig }));
  });

  test('a write that gets a 302 fails, and is not turned into a read', async ({ ns }) => {
    const [chore, proxy] = [await oneChore(ns), await redirecting(302)];
    const redirect = proxy.hook;
    proxy.hook = (request, forward) => (request.method === 'DELETE' ? redirect?.(request, forward) : 'pass');
    const { stdout } = expectExit(await chore.run({ kubeconfig: proxy.kubeconfig }), 1);
    expect(stdout).toContain('does not carry a DELETE along');
    await chore.expectUntouched();
  });
});

describe('from a laptop', () => {
  // The name is the proxy's to resolve, so the run can succeed only through it.
  const behindProxy = () => ({ ...trusted(), server: 'https://api.invalid:6443', 'tls-server-name': 'localhost' });
  const proxyToCluster = () => connectProxy(Number(new URL(cluster.admin.server).port));

  test('HTTPS_PROXY is used, with its password, over kept connections', async ({ ns }) => {
    const [chore, { address, tunnels }] = [await oneChore(ns), await proxyToCluster()];
    const env = { HTTPS_PROXY: `http://me:p%40ss@${address}`, NO_PROXY: '10.0.0.0/8,.example.com' };
    await chore.expectDone(await chore.run({ kubeconfig: beside(config(behindProxy())), env }));
    const tunnel = { target: 'api.invalid:6443', authorization: `Basic ${base64('me:p@ss')}` };
    expect(tunnels).toEqual([tunnel, ...tunnels.slice(1).map(() => tunnel)]);
    // Of some thirty requests, five are in flight at once while the guards look for dependents.
    expect(tunnels.length).toBeLessThanOrEqual(5);
  });

  test('proxy-url wins over the environment', async ({ ns }) => {
    const [chore, named, other] = [await oneChore(ns), await proxyToCluster(), await proxyToCluster()];
    const kubeconfig = beside(config({ ...behindProxy(), 'proxy-url': `http://${named.address}` }));
    await chore.expectDone(await chore.run({ kubeconfig, env: { HTTPS_PROXY: other.address, NO_PROXY: '*' } }));
    expect(other.tunnels).toEqual([]);
  });

  test('loopback goes direct', async ({ ns }) => {
    const [chore, { address, tunnels }] = [await oneChore(ns), await proxyToCluster()];
    await chore.expectDone(await chore.run({ env: { https_proxy: address } }));
    expect(tunnels).toEqual([]);
  });
});
