// What `chartsweep rbac` prints is enough for each action, and the permission check misses none of it.
import type { V1PolicyRule } from '@kubernetes/client-node';
import { expect } from 'vitest';
import { rulesOf, runSpecOf } from '../../src/engine/task.ts';
import { parsePlan } from '../../src/plan/plan.ts';
import {
  api,
  chartsweep,
  createCrd,
  createService,
  deployment,
  eventually,
  expectExit,
  helm,
  installKeda,
  namespace,
  outcomes,
  parentChart,
  runPlan,
  serviceAccountKubeconfig,
  statefulSet,
  test,
  unique,
  webhookConfiguration,
} from '../support/index.ts';
import { parseManifests, type Rendered } from '../support/rendering.ts';
import { configMap } from '../support/state.ts';

async function printed(ns: string, plan: object, account: string, args: string[] = []): Promise<Rendered[]> {
  const { stdout } = expectExit(
    await chartsweep(['rbac', '-n', ns, '--service-account', account, ...args], { plan }),
    0,
  );
  return parseManifests(stdout);
}

async function grant(ns: string, account: string, objects: Rendered[]): Promise<string> {
  for (const object of objects) await api.create(object);
  return serviceAccountKubeconfig(ns, account);
}

interface Scene {
  steps: object[];
  args?: string[];
  wanted: Record<string, unknown>;
}

const outcome = (word: string) => expect.stringMatching(new RegExp(`^${word}/`));

const SCENES: Record<string, (ns: string) => Promise<Scene>> = {
  async 'renaming a webhook configuration'(ns) {
    await createService(ns, 'hook');
    const [old, replacement] = [unique('old'), unique('new')];
    const service = { namespace: ns, name: 'hook' };
    for (const name of [old, replacement]) await api.create(webhookConfiguration('mutating', name, { service }));
    const steps = [
      { deleteWebhookConfigurations: { renamed: { [old]: replacement }, type: 'mutating', settle: '0s' } },
    ];
    return { steps, wanted: { [old]: 'deleted/renamed' } };
  },
  async 'scaling a custom type in another namespace down and up'() {
    const [other, { apiVersion, kind, resource }] = await Promise.all([namespace(), createCrd({ scale: true })]);
    await api.create({ apiVersion, kind, metadata: { namespace: other, name: 'a' }, spec: { replicas: 2 } });
    const scaleDown = { namespace: other, resources: [resource], names: ['a'] };
    return { steps: [{ scaleDown }, { restore: {} }], wanted: { a: outcome('restored') } };
  },
  async 'scaling across namespaces'() {
    const team = unique('team');
    await api.create(deployment(await namespace({ labels: { team } }), 'a', { paused: true }));
    const steps = [{ scaleDown: { namespaceSelector: { team }, names: ['a'] } }, { restore: { wait: false } }];
    return { steps, wanted: { a: outcome('restored') } };
  },
  async 'pruning a release'(ns) {
    const chart = (...names: string[]) =>
      parentChart({ dependency: false, templates: names.map((name) => configMap(undefined, name)) });
    await helm(4)(['install', 'app', chart('a'), '-n', ns]);
    await helm(4)(['upgrade', 'app', chart('a', 'orphan', 'z_invalid'), '-n', ns], { allowFailure: true });
    await helm(4)(['upgrade', 'app', chart('a'), '-n', ns]);
    const steps = [{ prune: { resources: ['configmaps'] } }];
    return { steps, args: ['--release', 'app'], wanted: { orphan: 'deleted/orphaned' } };
  },
  async 'labelling once, deleting and waiting'(ns) {
    for (const name of ['a', 'b']) await api.create(configMap(ns, name, { labels: { name } }));
    const resources = ['configmaps'];
    const steps = [
      { name: 'label', once: true, setMetadata: { resources, names: ['a'], labels: { x: 'y' } } },
      { delete: { resources, selector: 'name=b' } },
      { wait: { resources: ['pods'], all: true, for: 'absent' } },
    ];
    return { steps, wanted: { a: outcome('patched'), b: outcome('deleted') } };
  },
  async 'looking for stuck pods'(ns) {
    await api.create(statefulSet(ns, 'db', { replicas: 0 }));
    return { steps: [{ unstick: { names: ['db'] } }], wanted: { db: outcome('unchanged') } };
  },
};

test.for(Object.entries(SCENES))('the printed RBAC is enough for %s', async ([, setUp], { ns }) => {
  const { steps, args = [], wanted } = await setUp(ns);
  const kubeconfig = await grant(ns, 'job', await printed(ns, steps, 'job', args));
  // The server's authorizer learns of new roles a moment late.
  await eventually(async () => expectExit(await runPlan(ns, steps, { kubeconfig, args: [...args, '--dry-run'] }), 0));
  const { report } = expectExit(await runPlan(ns, steps, { kubeconfig, args }), 0);
  expect(outcomes(report)).toMatchObject(wanted);
  expect(report.warnings).toBeUndefined();
});

test('without any one verb that it needs, the run is refused and names it', async ({ ns }) => {
  await installKeda();
  const bystander = await api.create(deployment(ns, 'api', { paused: true }));
  const steps = [
    { scaleDown: { resources: ['deployments.apps'], names: ['api'] } },
    { deleteWebhookConfigurations: { renamed: { [unique('old')]: unique('new') }, type: 'mutating' } },
    { prune: { resources: ['services'] } },
    { unstick: { names: ['db'] } },
    { setMetadata: { resources: ['limitranges'], names: ['a'], labels: { a: 'b' } } },
    { wait: { resources: ['jobs.batch'], namespaceSelector: { team: unique('team') }, names: ['a'], for: 'absent' } },
    { name: 'remove', once: true, delete: { resources: ['podtemplates'], names: ['a'] } },
  ].map((step) => ({ ...step, continueOnError: true }));
  const args = ['--release', 'app', '--revision', '1'];
  const objects = await printed(ns, steps, 'job', args);
  const kubeconfig = await grant(ns, 'job', objects);

  const without = (rules: V1PolicyRule[], rule: V1PolicyRule, verb: string) =>
    rules
      .map((it) => (it === rule ? { ...it, verbs: it.verbs.filter((other) => other !== verb) } : it))
      .filter(({ verbs }) => verbs.length > 0);
  const complaints = async () => {
    const { report } = await runPlan(ns, steps, { kubeconfig, args: [...args, '--dry-run'] });
    const messages = report.steps.filter(({ reason }) => reason === 'forbidden').map(({ message }) => message);
    return { status: report.status, text: messages.join('\n') };
  };
  await eventually(async () => expect((await complaints()).text).toBe(''));

  const job = runSpecOf(parsePlan(Buffer.from(JSON.stringify({ steps })), 'plan'), {
    namespace: ns,
    release: 'app',
    revision: 1,
  });
  const isNeeded = (role: Rendered, { resources = [], resourceNames }: V1PolicyRule, verb: string) =>
    rulesOf(job).some(
      ({ optional, resource, verbs, namespace, names }) =>
        !optional &&
        namespace === role.metadata.namespace &&
        resource.split('.')[0] === resources[0]?.split('/')[0] &&
        verbs.some((it) => it === verb) &&
        (!resourceNames || !names || names.some((it) => resourceNames.includes(it))),
    );

  for (const role of objects.filter(({ rules }) => rules)) {
    // The optional verbs go first and stay away: the run must pass without them at the end.
    const rules = (role.rules ?? [])
      .map((rule) => ({ ...rule, verbs: rule.verbs.filter((verb) => isNeeded(role, rule, verb)) }))
      .filter(({ verbs }) => verbs.length > 0);
    for (const rule of rules) {
      for (const verb of rule.verbs) {
        await api.patch(role, { rules: without(rules, rule, verb) });
        const text = expect.stringMatching(`Missing permission to ${verb} ${rule.resources?.[0]?.split('/')[0]}`);
        await eventually(async () => expect(await complaints()).toEqual({ status: 'refused', text }), {
          timeout: 30_000,
        });
      }
    }
    await api.patch(role, { rules });
  }
  await eventually(async () => expect((await complaints()).text).toBe(''));
  expect((await api.get(bystander))?.metadata.generation).toBe(1);
});

test('a run that may not store its report warns, and passes', async ({ ns }) => {
  const steps = [{ wait: { resources: ['pods'], all: true, for: 'absent' } }];
  const objects = (await printed(ns, steps, 'job')).map((it) => ({
    ...it,
    rules: it.rules?.filter(({ resources }) => !resources?.includes('configmaps')),
  }));
  const kubeconfig = await grant(ns, 'job', objects);
  const { report } = await eventually(async () => expectExit(await runPlan(ns, steps, { kubeconfig }), 0));
  expect(report.warnings).toEqual([expect.stringContaining('chartsweep-history')]);
});
