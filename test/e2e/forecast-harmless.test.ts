// A forecast changes nothing and gives no Secret away. The API server is one that can call these tests' webhooks.
import { beforeAll, expect } from 'vitest';
import { reviewServer } from '../support/admission.ts';
import {
  chartsweep,
  eventually,
  expectExit,
  helm,
  parentChart,
  secondApiServer,
  test,
  unique,
  untilRejected,
  webhookConfiguration,
} from '../support/index.ts';
import { auditedWrites, kubeconfigOfAudited } from '../support/oracle/audit.ts';
import {
  account,
  CONTAINER,
  configMap,
  deployment,
  edited,
  hook,
  job,
  manifest,
  named,
  SECRET,
  secret,
  service,
} from '../support/oracle/objects.ts';

let second;
beforeAll(async () => {
  second = await secondApiServer();
});

async function scene(major: 3 | 4, installed: object[]) {
  const ns = unique('test');
  await eventually(() => second.api.create(manifest('v1', 'Namespace', ns)));
  const run = (verb: string, templates: object[], ...args: string[]) =>
    helm(major)([verb, 'shop', parentChart({ templates, dependency: false }), '-n', ns, ...args], {
      kubeconfig: second.kubeconfig,
    });
  await run('install', installed);

  /** A webhook on one of this namespace's resources, and on the PodTemplates by which `inForce` tries it. */
  async function webhookFor(resource: string, respond, sideEffects = 'None') {
    const server = await reviewServer((request) => (request.name === 'probe' ? { allowed: false } : respond(request)));
    await server.start();
    const webhook = {
      sideEffects,
      timeoutSeconds: 30,
      failurePolicy: 'Fail',
      objectSelector: {},
      namespaceSelector: { matchLabels: { 'kubernetes.io/metadata.name': ns } },
      rules: [{ apiGroups: [''], apiVersions: ['v1'], operations: ['*'], resources: [resource, 'podtemplates'] }],
    };
    return webhookConfiguration('validating', ns, { url: server.url, webhook });
  }
  const probe = manifest('v1', 'PodTemplate', 'probe', { template: deployment.spec.template });

  return {
    ns,
    run,
    webhookFor,
    inForce: () =>
      untilRejected(
        () => second.api.request('POST', `/api/v1/namespaces/${ns}/podtemplates?dryRun=All`, probe),
        'admission webhook',
      ),
    async forecaster(templates: object[]) {
      const { stdout: input } = await run('template', templates, '--is-upgrade');
      const kubeconfig = kubeconfigOfAudited(second.admin);
      return (...args: string[]) =>
        chartsweep(['preview', '-', '--release=shop', '-n', ns, '--log-level=debug', ...args], { input, kubeconfig });
    },
  };
}

for (const major of [3, 4] as const) {
  test(`under Helm ${major}, the server's audit log has only dry runs, and no object changes`, async () => {
    const stale = hook(named(configMap, 'shop-hook'), 'pre-install,pre-upgrade');
    const { ns, forecaster } = await scene(major, [deployment, service, job, account, stale]);
    const versions = async () => {
      const types = [deployment, service, job, account, configMap, secret];
      const lists = await Promise.all(types.map((it) => second.api.list(it.apiVersion, it.kind, { namespace: ns })));
      return lists.flat().map(({ kind, metadata }) => `${kind} ${metadata.name} ${metadata.resourceVersion}`);
    };
    const before = await versions();
    // It creates, updates, deletes, replaces a hook, and meets an immutable field.
    const preview = await forecaster([
      edited(deployment, { 'spec.replicas': 3 }),
      edited(job, { [`${CONTAINER}.image`]: 'other' }),
      manifest('v1', 'Namespace', `${ns}-new`),
      edited(configMap, { 'metadata.namespace': `${ns}-new` }),
      secret,
      stale,
    ]);
    expectExit(await preview(), 3);
    expectExit(await preview('--server-side=true', '--force-conflicts'), 3);
    expectExit(await preview('--server-side=false', '--force-replace'), 3);

    const { dry, real } = auditedWrites(second.dir, ns);
    expect(real).toEqual([]);
    for (const name of ['shop-web', 'shop-migrate', 'secrets']) expect(dry.join('\n')).toContain(name);
    expect(await versions()).toEqual(before);
    expect(await second.api.get(manifest('v1', 'Namespace', `${ns}-new`))).toBeUndefined();
  });

  test(`under Helm ${major}, a webhook that refuses dry runs makes its objects unchecked`, async () => {
    const { ns, run, webhookFor, inForce, forecaster } = await scene(major, [deployment, configMap]);
    // Only v1beta1 could create such a webhook, and clusters still have some. So it is stored as it was then.
    const legacy = await webhookFor('configmaps', () => ({ allowed: true }), 'Unknown');
    const key = `/registry/validatingwebhookconfigurations/${ns}`;
    const body = JSON.stringify({ key: btoa(key), value: btoa(JSON.stringify(legacy)) });
    expect((await fetch(`${second.etcd}/v3/kv/put`, { method: 'POST', body })).status).toBe(200);
    await inForce();

    const next = [edited(deployment, { 'spec.replicas': 3 }), edited(configMap, { 'data.size': 'small' })];
    const preview = await forecaster([...next, named(configMap, 'shop-new')]);
    const { blockers, unchecked } = expectExit(await preview('-o', 'json'), 1).report;
    expect(blockers).toEqual([]);
    expect(unchecked.map(({ name }) => name).sort()).toEqual(['shop-new', 'shop-settings']);
    expect((await preview()).stdout).not.toMatch(/would pass/i);
    await run('upgrade', next);
  });

  test(`under Helm ${major}, no output has a Secret's data, whatever the server says of it`, async () => {
    const [OLD, PIN] = ['marlin-3b9d', '90417263'];
    const before = edited(secret, { 'data.password': btoa(OLD) });
    const changed = ['quoted', 'decoded', 'warned', 'number', 'encoding', 'typed'].map((it) => named(before, it));
    const frozen = edited(before, { 'metadata.name': 'frozen', immutable: true });
    const { webhookFor, inForce, forecaster } = await scene(major, [...changed, frozen]);
    const tell = ({ name, object, oldObject }) => {
      const decoded = `${atob(oldObject?.data.password ?? '')} became ${atob(object.data.password ?? '')}`;
      const message = { quoted: JSON.stringify([object, oldObject]), decoded, fresh: decoded }[name];
      return { allowed: !message, status: { message }, warnings: name === 'warned' ? [decoded] : [] };
    };
    await second.api.create(await webhookFor('secrets', tell));
    await inForce();

    const preview = await forecaster([
      ...['quoted', 'decoded', 'warned'].map((name) => named(secret, name)),
      edited(secret, { 'metadata.name': 'fresh', data: undefined, stringData: { password: SECRET } }),
      edited(frozen, { 'data.password': btoa(SECRET) }),
      edited(secret, { 'metadata.name': 'number', stringData: { pin: Number(PIN) } }),
      edited(secret, { 'metadata.name': 'encoding', 'data.password': `${SECRET}!` }),
      edited(secret, { 'metadata.name': 'typed', type: 'kubernetes.io/dockerconfigjson' }),
    ]);
    const { blockers } = expectExit(await preview('-o', 'json'), 3).report;
    const names = new Set(blockers.map(({ name }) => name));
    expect(names).toEqual(new Set(['quoted', 'decoded', 'fresh', 'frozen', 'number', 'encoding', 'typed']));
    for (const output of ['json', 'text', 'markdown', 'plan']) {
      const { stdout, stderr } = expectExit(await preview('-o', output), 3);
      for (const value of [SECRET, OLD, PIN].flatMap((it) => [it, btoa(it)])) {
        expect(stdout + stderr, output).not.toContain(value);
      }
    }
  });
}
