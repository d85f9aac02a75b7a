// One kubeconfig, given to the real kubectl and to chartsweep.
import { describe, expect } from 'vitest';
import { base64 } from '../support/cluster/kubeconfig.ts';
import { connectProxy } from '../support/connect-proxy.ts';
import { test } from '../support/index.ts';
import {
  clientsOf,
  createChain,
  loopbackServer,
  type Reply,
  type Seen,
  type Setup,
  sideBySide,
  trusting,
} from '../support/side-by-side.ts';
import { socksProxy } from '../support/socks-proxy.ts';

const pki = await createChain();
const chain = { ...pki.server, cert: pki.server.cert + pki.intermediate.cert };
const trusted = trusting(pki.root.cert);
const bearer = (token: string) => ({ authorization: `Bearer ${token}` });
const alice = { 'client-certificate-data': base64(pki.alice.cert), 'client-key-data': base64(pki.alice.key) };

const V1 = 'client.authentication.k8s.io/v1';
const exec = (more = {}) => ({ apiVersion: V1, command: './plugin', interactiveMode: 'IfAvailable', ...more });
const answer = (status: object, apiVersion = V1) =>
  `printf '%s' '${JSON.stringify({ apiVersion, kind: 'ExecCredential', status })}'`;
const plugin = (...lines: string[]) => ({
  plugin: ['#!/bin/sh', 'printf "%s\\n" "$KUBERNETES_EXEC_INFO" >>calls', ...lines].join('\n'),
});
const givesToken = answer({ token: 'plugin-s3cret' });

const idToken = (seconds: number) =>
  ['{}', JSON.stringify({ exp: Math.round(Date.now() / 1000) + seconds }), 's3cret']
    .map((part) => Buffer.from(part).toString('base64url'))
    .join('.');
const fresh = idToken(36_000);
// With no refresh token, kubectl has no reason to call the issuer.
const oidc = (token?: string) => ({
  'auth-provider': {
    name: 'oidc',
    config: { 'client-id': 'me', 'idp-issuer-url': 'https://SERVER', ...(token && { 'id-token': token }) },
  },
});

const compare = async (setup: Setup, reply?: Reply) =>
  sideBySide(await loopbackServer(chain, reply), { cluster: trusted, ...setup });

describe('as in kubectl, the server gets', () => {
  const files = { ...plugin(givesToken), token: 'from-file\n', empty: '\n' };

  test.for<[string, object, Seen]>([
    ['the token, and no plugin runs beside it', { token: 's3cret', exec: exec() }, bearer('s3cret')],
    ['the token file, and no plugin runs beside it', { tokenFile: 'token', exec: exec() }, bearer('from-file')],
    ['the certificate, and no plugin runs beside it', { ...alice, exec: exec() }, { certificate: 'alice' }],
    [
      'the password, and no plugin runs beside it',
      { username: 'me', password: 's3cret', exec: exec() },
      { authorization: `Basic ${base64('me:s3cret')}` },
    ],
    ['a username that has no password', { username: 'me' }, { authorization: `Basic ${base64('me:')}` }],
    ['both a certificate and a token', { ...alice, token: 's3cret' }, { ...bearer('s3cret'), certificate: 'alice' }],
    ["the token file's token, and not the one beside it", { token: 's3cret', tokenFile: 'token' }, bearer('from-file')],
    ['the token beside a missing token file', { token: 's3cret', tokenFile: 'missing' }, bearer('s3cret')],
    ['the token beside an empty token file', { token: 's3cret', tokenFile: 'empty' }, bearer('s3cret')],
    ['the token beside a key with no certificate', { token: 's3cret', 'client-key': 'missing' }, bearer('s3cret')],
    ['an oidc token that is still good', oidc(fresh), bearer(fresh)],
    ['the token beside an expired oidc token', { token: 's3cret', ...oidc(idToken(-60)) }, bearer('s3cret')],
    [
      'every part of an impersonation',
      {
        token: 's3cret',
        as: 'Zoë 李',
        'as-uid': '42',
        'as-groups': ['a', 'b'],
        'as-user-extra': { 'example.com/scopes (ü)%': ['view', 'edit'], none: [] },
      },
      {
        ...bearer('s3cret'),
        'impersonate-user': 'Zoë 李',
        'impersonate-uid': '42',
        'impersonate-group': 'a, b',
        'impersonate-extra-example.com%2fscopes%20%28%c3%bc%29%25': 'view, edit',
      },
    ],
  ])('%s', async ([, user, seen]) => {
    expect(await compare({ user, files })).toMatchObject({ ok: true, seen: [seen], calls: [], kubectl: { calls: [] } });
  });
});

describe('as in kubectl, nothing is sent with', () => {
  const files = { ca: pki.root.cert, cert: pki.alice.cert, empty: '' };
  const token = 's3cret';

  test.for<[string, Setup, string]>([
    ['a missing token file', { user: { tokenFile: 'missing' } }, 'no such file'],
    ['an empty token file', { user: { tokenFile: 'empty' } }, 'is empty'],
    ['a token with a line break inside', { user: { token: 's3cret\nmore' } }, 'line break'],
    ['a token and a password', { user: { token, username: 'me', password: token } }, 'both a token and'],
    ['a certificate with no key', { user: { token, 'client-certificate': 'cert' } }, 'no client-key'],
    ['a certificate given twice', { user: { ...alice, 'client-certificate': 'cert' } }, 'both client-certificate'],
    ["another certificate's key", { user: { ...alice, 'client-key-data': base64(pki.bob.key) } }, 'mismatch'],
    ['groups to impersonate and no user', { user: { token, 'as-groups': ['a'] } }, 'need `as`'],
    ['a plugin and an auth provider', { user: { exec: exec(), ...oidc(fresh) } }, 'both exec and auth-provider'],
    ['an expired oidc token', { user: oidc(idToken(-60)) }, 'has expired. Run any kubectl command'],
    ['no oidc token', { user: oidc() }, 'is missing or unreadable. Run any kubectl command'],
    ['the gcp auth provider', { user: { 'auth-provider': { name: 'gcp' } } }, 'Use an exec plugin'],
    ['an authority given twice', { cluster: { ...trusted, 'certificate-authority': 'ca' } }, 'both certificate-auth'],
    [
      'an authority and no verification',
      { cluster: { ...trusted, 'insecure-skip-tls-verify': true } },
      'insecure-skip',
    ],
    ['a proxy of an unknown kind', { cluster: { ...trusted, 'proxy-url': 'ftp://me:s3cret@SERVER' } }, 'socks5://'],
  ])('%s', async ([, setup, message]) => {
    expect(await compare({ files, ...setup })).toMatchObject({
      ok: false,
      seen: [],
      printed: expect.stringContaining(message),
    });
  });
});

describe('a kubeconfig that was edited by hand', () => {
  const written = (cluster: string, users = '[{name: me, user: {token: s3cret}}]') => `current-context: on-call
contexts: [{name: on-call, context: {cluster: here, user: me}}]
clusters: [{name: here, cluster: {server: "URL", ${cluster}}}]
users: ${users}
`;
  const unverified = 'insecure-skip-tls-verify: true';
  const authority = `certificate-authority-data: ${base64(pki.root.cert)}`;
  async function given(text: string) {
    const server = await loopbackServer(chain);
    return [server, { files: { config: text.replace('URL', server.url) } }] as const;
  }

  test.for<[string, string, boolean]>([
    ['yes for true', written('insecure-skip-tls-verify: yes'), true],
    ['off for false', written(`${authority}, insecure-skip-tls-verify: off`), true],
    ['an empty item in a list', written(unverified, '[null, {name: me, user: {token: s3cret}}]'), true],
    ['one name twice', written(unverified, '[{name: me, user: {token: a}}, {name: me, user: {token: b}}]'), false],
  ])('with %s ends as in kubectl', async ([, text, ok]) => {
    expect((await sideBySide(...(await given(text)))).ok).toBe(ok);
  });

  const hidden = '[{name: me, user: {client-certificate-data: DATA+OMITTED, client-key-data: DATA+OMITTED}}]';

  test.for<[string, string, string]>([
    ['is still in base64', base64(written(unverified)), 'not a YAML map'],
    ['has a hidden authority', written('certificate-authority-data: DATA+OMITTED'), 'config view --raw'],
    ['has a hidden certificate', written(unverified, hidden), 'config view --raw'],
    ['has PEM for base64', written(`certificate-authority-data: ${JSON.stringify(pki.root.cert)}`), 'PEM in base64'],
  ])('and %s is refused with the cause', async ([, text, message]) => {
    expect(await clientsOf(...(await given(text))).chartsweep()).toMatchObject({
      code: 2,
      seen: [],
      printed: expect.stringContaining(message),
    });
  });
});

describe('as in kubectl, a server is', () => {
  const files = {
    root: pki.root.cert,
    stranger: pki.stranger.cert,
    'store/root.pem': pki.root.cert,
    'store/junk': '-',
  };
  const stranger = trusting(pki.stranger.cert);

  test.for<[string, Setup, boolean]>([
    ['trusted by an intermediate alone', { cluster: trusting(pki.intermediate.cert) }, true],
    ['trusted by its own certificate alone', { cluster: trusting(pki.server.cert) }, true],
    ['trusted by the second authority of a bundle', { cluster: trusting(pki.stranger.cert + pki.root.cert) }, true],
    ["trusted by the system's bundle", { cluster: {}, env: { SSL_CERT_FILE: 'root' } }, true],
    ["trusted by the system's directory", { cluster: {}, env: { SSL_CERT_DIR: 'missing:store' } }, true],
    ['trusted under an address in tls-server-name', { cluster: { ...trusted, 'tls-server-name': '127.0.0.1' } }, true],
    ['trusted unseen with insecure-skip-tls-verify', { cluster: { 'insecure-skip-tls-verify': true } }, true],
    [
      "not trusted when the system's store lacks its authority",
      { cluster: {}, env: { SSL_CERT_FILE: 'stranger' } },
      false,
    ],
    [
      "not trusted by the system's store when an authority is named",
      { cluster: stranger, env: { SSL_CERT_FILE: 'root' } },
      false,
    ],
    ['not trusted under another address', { cluster: { ...trusted, 'tls-server-name': '127.0.0.2' } }, false],
    ["not trusted on Node's word", { cluster: stranger, env: { NODE_TLS_REJECT_UNAUTHORIZED: '0' } }, false],
  ])('%s', async ([, setup, ok]) => {
    expect(await compare({ files, ...setup })).toMatchObject({ ok, seen: ok ? [bearer('s3cret')] : [] });
  });

  test('not trusted by its common name alone', async () => {
    const server = await loopbackServer(pki.commonNameOnly);
    const cluster = { ...trusting(pki.intermediate.cert), 'tls-server-name': 'localhost' };
    expect(await sideBySide(server, { cluster })).toMatchObject({ ok: false, seen: [] });
  });

  test('reached at an IPv6 address through an HTTP proxy', async () => {
    const server = await loopbackServer(chain);
    const { address, tunnels } = await connectProxy(server.port);
    const target = `[::1]:${server.port}`;
    const cluster = { ...trusted, server: `https://${target}`, 'proxy-url': `http://${address}` };
    expect((await sideBySide(server, { cluster })).ok).toBe(true);
    expect(tunnels).toEqual([{ target }, { target }]);
  });

  test('reached through a SOCKS proxy, which resolves its name', async () => {
    const server = await loopbackServer(chain);
    const proxy = await socksProxy(server.port);
    const cluster = {
      ...trusted,
      server: `https://localhost:${server.port}`,
      'proxy-url': `socks5://${proxy.address}`,
    };
    expect(await sideBySide(server, { cluster, user: alice })).toMatchObject({
      ok: true,
      seen: [{ certificate: 'alice' }],
    });
    expect(proxy.targets).toEqual(['localhost', 'localhost']);
    const unknown = { ...cluster, ...stranger };
    expect(await sideBySide(server, { cluster: unknown })).toMatchObject({ ok: false, seen: [] });
  });
});

describe('as in kubectl, a server without TLS', () => {
  test.for<[string, object]>([
    ['token', { token: 's3cret' }],
    ['token from a file', { tokenFile: 'token' }],
    ['password', { username: 'me', password: 's3cret' }],
    ['oidc token', oidc(fresh)],
    ["plugin's token", { exec: exec() }],
  ])('gets no %s', async ([, user]) => {
    const setup = { user: { ...user, as: 'guest' }, files: { ...plugin(givesToken), token: 's3cret' } };
    const { ok, seen, calls } = await sideBySide(await loopbackServer(), setup);
    expect({ ok, seen, calls }).toEqual({ ok: true, seen: [{ 'impersonate-user': 'guest' }], calls: [] });
  });

  test('gets no token however it is written, and its 401 is explained', async () => {
    const server = await loopbackServer(undefined, () => ({ status: 401 }));
    const cluster = { ...trusted, server: server.url.toUpperCase(), 'insecure-skip-tls-verify': false };
    const { seen, printed } = await sideBySide(server, { cluster });
    expect(seen).toEqual([{}]);
    expect(printed).toContain('use its https:// address');
  });
});

describe('as in kubectl, an exec plugin', () => {
  const requestsOf = ({ calls }: { calls: string[] }) => calls.map((line) => JSON.parse(line));

  test.for([V1, `${V1}beta1`])('of %s is told of the cluster, if it asks', async (apiVersion) => {
    const extensions = [
      { name: 'other', extension: { a: 1 } },
      { name: 'client.authentication.k8s.io/exec', extension: { audience: 'shop' } },
    ];
    const named = { 'certificate-authority': 'ca', 'tls-server-name': 'localhost', 'disable-compression': true };
    const files = { ...plugin(answer({ token: 's3cret' }, apiVersion)), ca: pki.root.cert };
    for (const [cluster, provideClusterInfo] of [
      [{ ...named, extensions }, true],
      [trusted, true],
      [trusted, false],
    ] as const) {
      const result = await compare({ cluster, files, user: { exec: exec({ apiVersion, provideClusterInfo }) } });
      expect(requestsOf(result)).toEqual(requestsOf(result.kubectl));
      expect(requestsOf(result)[0].spec.cluster).toEqual(
        provideClusterInfo ? expect.objectContaining(trusted) : undefined,
      );
    }
  });

  const prompting = plugin(
    'printf "Your code: " >&2',
    'read -r code || code=none',
    `printf '{"apiVersion": "${V1}", "kind": "ExecCredential", "status": {"token": "%s"}}' "$code"`,
  );

  test.for([
    ['IfAvailable', true, '1234'],
    ['Always', true, '1234'],
    ['Never', true, 'none'],
    ['IfAvailable', false, 'none'],
  ] as const)(
    'shows its prompt, and in mode %s with a terminal (%s) reads %s',
    async ([interactiveMode, terminal, code]) => {
      const user = { exec: exec({ interactiveMode }) };
      const result = await compare({ user, files: prompting, terminal, input: '1234\n' });
      expect(result).toMatchObject({ ok: true, seen: [bearer(code)], printed: expect.stringContaining('Your code: ') });
      expect(requestsOf(result)).toEqual(requestsOf(result.kubectl));
    },
  );

  test('may give a token and a certificate together', async () => {
    const files = plugin(answer({ token: 's3cret', clientCertificateData: pki.bob.cert, clientKeyData: pki.bob.key }));
    expect((await compare({ user: { exec: exec() }, files })).seen).toEqual([
      { ...bearer('s3cret'), certificate: 'bob' },
    ]);
  });

  test.for<[string, object, string, string]>([
    ['needs a terminal and has none', { interactiveMode: 'Always' }, givesToken, 'needs a terminal'],
    [
      'is not installed',
      { command: 'no-such-plugin', installHint: 'Ask the team.' },
      '',
      'not installed. Ask the team.',
    ],
    ['is not a program', { command: './config' }, '', 'cannot be started'],
    ['has a version that is gone', { apiVersion: `${V1}alpha1` }, givesToken, `must be ${V1} or`],
    ['answers in another version', {}, answer({ token: 's3cret' }, `${V1}beta1`), `did not answer in ${V1}`],
    ['gives nothing', {}, answer({}), 'gave neither'],
    ['gives a key and no certificate', {}, answer({ token: 's3cret', clientKeyData: 's3cret' }), 'gave neither'],
    ['gives a token and then fails', {}, `${givesToken}; echo 'log in first' >&2; exit 1`, 'failed with exit code 1'],
  ])('that %s gets nothing sent', async ([, more, script, message]) => {
    expect(await compare({ user: { exec: exec(more) }, files: plugin(script) })).toMatchObject({
      ok: false,
      seen: [],
      printed: expect.stringContaining(message),
    });
  });
});

describe('a redirect', () => {
  const moved =
    (status: number, origin = ''): Reply =>
    (_, url) =>
      url.startsWith('/moved') ? undefined : { status, location: `${origin}/moved${url}` };
  const token = bearer('s3cret');

  test.for([301, 302, 303, 307, 308])('with %i is followed, as in kubectl', async (status) => {
    expect(await compare({}, moved(status))).toMatchObject({ ok: true, seen: [token, token] });
  });

  test("to another server with the cluster's own authority is followed, as in kubectl", async () => {
    const other = await loopbackServer(chain);
    expect((await compare({}, moved(307, other.url))).ok).toBe(true);
    expect(other.seen).toEqual([token, token]);
  });

  test('to a server that is not trusted is not followed, as in kubectl', async () => {
    const other = await loopbackServer(pki.impostor);
    expect((await compare({}, moved(307, other.url))).ok).toBe(false);
    expect(other.seen).toEqual([]);
  });

  test('that never ends is given up, as in kubectl', async () => {
    const { ok, seen } = await compare({}, (_, url) => ({ status: 307, location: url }));
    expect([ok, seen.length]).toEqual([false, 10]);
  });

  test.for<[string, Setup, typeof chain | undefined, string]>([
    ['to plain HTTP', { cluster: trusted }, undefined, 'not encrypted'],
    [
      'to another server that only a public authority vouches for',
      { files: { root: pki.root.cert }, env: { SSL_CERT_FILE: 'root' } },
      chain,
      'no certificate-authority vouches',
    ],
    ['to another server that is not verified', { cluster: { 'insecure-skip-tls-verify': true } }, chain, 'vouches'],
  ])('%s is not followed', async ([, setup, tls, message]) => {
    const other = await loopbackServer(tls);
    const server = await loopbackServer(chain, moved(307, other.url));
    expect(await clientsOf(server, setup).chartsweep()).toMatchObject({
      code: 1,
      printed: expect.stringContaining(message),
    });
    expect(other.seen).toEqual([]);
  });
});
