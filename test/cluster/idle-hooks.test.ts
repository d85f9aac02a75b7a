// Which hooks real Helm renders when it can look at the cluster. A Job that may have work must never be left out.
import { expect } from 'vitest';
import { MARKERS } from '../../src/state/markers.ts';
import { app, HELM_MAJORS } from '../support/app.ts';
import { namespaceAdmin } from '../support/deployers.ts';
import { api, helm, parentChart, test, unique } from '../support/index.ts';
import { jobsOf, parseManifests, type Rendered } from '../support/rendering.ts';
import { configMap } from '../support/state.ts';
import { webhookConfiguration } from '../support/webhooks.ts';

const ifExists = (exists: object, events = ['pre-upgrade']) => ({
  when: { exists: { resources: ['configmaps'], ...exists } },
  delete: { resources: ['configmaps'], names: ['old'] },
  events,
});
const ABSENT = { names: ['absent'] };
const IDLE = ifExists(ABSENT);
const NO_WORKLOAD = { resources: ['deployments', 'sts'], ...ABSENT };

const eventsOf = (objects: Rendered[]) =>
  jobsOf(objects).flatMap(({ metadata }) => metadata.annotations?.['helm.sh/hook']?.split(',') ?? 'rollout');

/** Every object of an install's or upgrade's hooks. */
async function hooksOf(major: 3 | 4, ns: string, values: object, dryRun = '--dry-run=server', kubeconfig?: string) {
  const chart = parentChart({ values: { chartsweep: { ...values } } });
  const args = ['upgrade', '--install', 'shop', chart, '-n', ns, dryRun, '-o', 'json'];
  const { hooks = [], manifest = '' } = JSON.parse((await helm(major)(args, { kubeconfig })).stdout);
  return parseManifests([manifest, ...hooks.map((it: { manifest: string }) => it.manifest)].join('\n---\n'));
}

/** The cases for which an upgrade has no Job of `event`. Each is a call of the chart, and one render serves all. */
async function leftOut(major: 3 | 4, ns: string, event: string, cases: Record<string, object>) {
  const names = Object.keys(cases);
  const call = (index: number) =>
    `{{ include "chartsweep.jobs" (dict "root" $ "values" (index .Values.all ${index})) }}`;
  const templates = Object.fromEntries(names.map((_, index) => [`c${index}`, call(index)]));
  const chart = parentChart({ templates, values: { all: Object.values(cases) } });
  const { stdout } = await helm(major)(['upgrade', 'shop', chart, '-n', ns, '--dry-run=server']);
  return names.filter((_, index) => !stdout.includes(`name: "shop-chartsweep-c${index}-${event}"`));
}

test.for(HELM_MAJORS)('Helm %i leaves out a pre hook only if an absence is proof', async (major, { ns }) => {
  await app(major, ns).deploy([]);
  await api.create(configMap(ns, 'there'));
  await api.create(configMap(ns, '12345678'));
  const old = unique('old');
  const one = (step: object, values = {}) => ({ steps: [step], ...values });
  const legacy = { deleteWebhookConfigurations: { names: [old] }, events: ['pre-upgrade'] };
  const there = { resources: ['configmaps'], names: ['there'] };
  const idle = {
    'an absent name': one(IDLE),
    'a short name, and more conditions': one(ifExists({ resources: ['cm', 'deploy'], ...ABSENT, where: 'ready' })),
    'a namespace that does not exist': one(ifExists({ names: ['there'], namespace: unique('none') })),
    'a cluster-scoped type': one(ifExists({ resources: ['clusterroles'], names: [old] })),
    'webhook configurations that are gone': one(legacy),
    'two idle steps': { steps: [IDLE, legacy] },
    'an absent workload, whatever the step deletes': one({ ...ifExists(NO_WORKLOAD), delete: there }),
    'a lower weight': one(IDLE, { hookWeights: { 'pre-upgrade': -50 } }),
  };
  const due = {
    'one of the names is there': one(ifExists({ names: ['absent', 'there'] })),
    'one of the types has it': one(ifExists({ resources: ['secrets', 'configmaps'], names: ['there'] })),
    'a signal may come, and the step would find its object': one({ ...IDLE, delete: there }),
    'the same, with a workload among the types': one({
      ...ifExists({ ...ABSENT, resources: ['deployments', 'jobs'] }),
      delete: there,
    }),
    'the same, by a selector': one({ ...IDLE, delete: { resources: ['configmaps'], selector: 'a=b' } }),
    'the same, for a prune': one({ ...IDLE, delete: undefined, prune: {} }),
    'a name that is a number': one(ifExists({ names: [12345678] })),
    'a selector': one(ifExists({ selector: 'a=b' })),
    'all namespaces': one(ifExists({ ...ABSENT, allNamespaces: true })),
    'a custom type': one(ifExists({ ...ABSENT, resources: ['widgets.example.com'] })),
    "a CRD, which another copy's hook may apply": one(ifExists({ resources: ['crd'], names: ['as.example.com'] })),
    "the revision's own record": one(ifExists({ resources: ['secrets'], names: ['sh.helm.release.v1.shop.v2'] })),
    'a second API server': one({ ...IDLE, kubeconfig: '/far/config' }),
    'an absence that makes the step run': one({ ...IDLE, when: { absent: IDLE.when.exists } }),
    'an earlier step that may bring it': {
      steps: [{ wait: { ...IDLE.when.exists, for: 'present' }, events: ['pre-upgrade'] }, IDLE],
    },
    "the parent's hooks come first": one(IDLE, { hookWeights: { 'pre-upgrade': 5 } }),
    "it is the watcher's gate": { steps: [IDLE, { restore: {} }] },
    'a restore, whatever its condition': one({ restore: {}, when: IDLE.when, events: ['pre-upgrade'] }),
    'a once step that has not run': one({ ...IDLE, when: undefined, name: 'a', once: 'v1' }),
    'webhook configurations by selector': one({ ...legacy, deleteWebhookConfigurations: { selector: 'a=b' } }),
    'a dry run': one(IDLE, { dryRun: true }),
    'a frozen revision': one(IDLE, { frozenRevision: true }),
    "the user's own roles": one(IDLE, { rbac: { create: false } }),
    'it is turned off': one(IDLE, { skipIdleHooks: false }),
  };
  expect(await leftOut(major, ns, 'pre-upgrade', { ...idle, ...due })).toEqual(Object.keys(idle));
});

test('an absence is trusted only for a chore that the next upgrade would do as well', async ({ ns }) => {
  await app(3, ns).deploy([]);
  const named = { resources: ['deployments'], names: ['old'] };
  const one = (step: object) => ({ steps: [{ when: { exists: NO_WORKLOAD }, events: ['pre-upgrade'], ...step }] });
  const legacy = { deleteWebhookConfigurations: { names: [unique('old')] }, when: undefined };
  const chores = { delete: one({ delete: named }), prune: one({ prune: {} }), webhooks: one(legacy) };
  const others = {
    fail: { message: 'it is there' },
    wait: { ...named, for: 'ready' },
    scaleDown: named,
    hold: { ...named, set: { '/spec/paused': true } },
    restore: {},
    recreate: {},
    unstick: { all: true },
    setMetadata: { ...named, annotations: { 'helm.sh/resource-policy': 'keep' } },
    patch: { ...named, set: { '/spec/paused': true } },
    restart: named,
    applyCRDs: { files: ['/crds'] },
    migrateStoredVersions: { names: ['as.example.com'] },
  };
  const due = {
    ...Object.fromEntries(Object.entries(others).map(([action, spec]) => [action, one({ [action]: spec })])),
    'it saves the dependents': one({ delete: { ...named, cascade: 'orphan' } }),
    'the version will have changed': one({ delete: named, when: { ...IDLE.when, fromVersion: '<2.0.0' } }),
    'the label will have changed': { steps: [ifExists({ ...ABSENT, chartVersion: '<2.0.0' })] },
    'the upgrade may end the absence': one({ delete: named, when: { ...IDLE.when, absent: named } }),
    "its one run would meet the new version's object": one({ delete: named, name: 'a', once: true }),
    'it has its marker to store': one({ ...legacy, name: 'a', once: 'v1' }),
  };
  expect(await leftOut(3, ns, 'pre-upgrade', { ...chores, ...due })).toEqual(Object.keys(chores));
});

test('a chore that no upgrade repeats keeps its install hook', async ({ ns }) => {
  expect(eventsOf(await hooksOf(3, ns, { steps: [ifExists(ABSENT, ['pre-install'])] }))).toEqual(['pre-install']);
});

test('a post hook is left out only for a rename that is over, since the upgrade may create anything', async ({
  ns,
}) => {
  await app(4, ns).deploy([]);
  const [gone, old, current, coming] = [unique('gone'), unique('old'), unique('new'), unique('coming')];
  for (const name of [old, current])
    await api.create(webhookConfiguration('validating', name, { service: { namespace: ns, name: 'hook' } }));
  const step = (spec: object) => ({ steps: [{ deleteWebhookConfigurations: spec, events: ['post-upgrade'] }] });
  const cases = {
    over: step({ renamed: { [gone]: current } }),
    'the old one is there': step({ renamed: { [old]: current } }),
    'the old version still runs': step({ renamed: { [gone]: coming } }),
    'by name': step({ names: [gone] }),
    'by name too': step({ renamed: { [gone]: current }, names: [coming] }),
    'a condition': { steps: [ifExists(ABSENT, ['post-upgrade'])] },
  };
  expect(await leftOut(4, ns, 'post-upgrade', cases)).toEqual(['over']);
});

test.for(HELM_MAJORS)('Helm %i keeps the Jobs that run later, and all with no cluster', async (major, { ns }) => {
  const later = ['rollout', 'pre-rollback', 'post-rollback', 'pre-delete', 'post-delete'];
  const values = { steps: [ifExists(ABSENT, ['pre-install', 'pre-upgrade', ...later])] };
  const events = async (dryRun?: string) => new Set(eventsOf(await hooksOf(major, ns, values, dryRun)));
  const all = new Set(['pre-install', 'pre-upgrade', ...later]);
  // helmfile may upgrade with what it has rendered as an install.
  expect(await events()).toEqual(new Set(['pre-upgrade', ...later]));
  await app(major, ns).deploy([]);
  expect(await events()).toEqual(new Set(later));
  expect([await events('--dry-run'), await events('--dry-run=client')]).toEqual([all, all]);
  const chart = parentChart({ values: { chartsweep: values } });
  // Argo CD passes the cluster's kinds. The others look at the cluster, but the output may be used at any time.
  for (const flag of ['--api-versions=apps/v1/Deployment', '--validate', '--dry-run=server']) {
    const { stdout } = await app(major, ns).run(['template', 'shop', chart, '--is-upgrade', flag]);
    expect(new Set(eventsOf(parseManifests(stdout)))).toEqual(all);
  }
});

test('an idle hook has no objects at all, unless it must replace what its last run has left', async ({ ns }) => {
  await app(3, ns).deploy([]);
  const values = { steps: [IDLE], networkPolicy: { enabled: true } };
  expect(await hooksOf(3, ns, values)).toEqual([]);
  const metadata = { namespace: ns, name: 'shop-chartsweep-pre-upgrade' };
  const role = await api.create({ apiVersion: 'rbac.authorization.k8s.io/v1', kind: 'Role', metadata });
  expect(eventsOf(await hooksOf(3, ns, values))).toEqual(['pre-upgrade']);
  await api.remove(role);
  const template = { spec: { restartPolicy: 'Never', containers: [{ name: 'a', image: 'a' }] } };
  await api.create({ apiVersion: 'batch/v1', kind: 'Job', metadata, spec: { suspend: true, template } });
  expect(eventsOf(await hooksOf(3, ns, values))).toEqual(['pre-upgrade']);
});

test("a namespace's admin is asked for no right that this operation's hooks do not need", async ({ ns }) => {
  const kubeconfig = await namespaceAdmin(ns);
  const legacy = { deleteWebhookConfigurations: { names: ['old'] }, events: ['pre-upgrade'] };
  const events = async (values: object) => eventsOf(await hooksOf(3, ns, values, undefined, kubeconfig));
  expect(await events({ steps: [legacy, ifExists(ABSENT, ['pre-install', 'pre-upgrade'])] })).toEqual(['pre-upgrade']);
  await app(3, ns).deploy([]);
  expect(await events({ steps: [IDLE] })).toEqual([]);
  expect(await events({ steps: [legacy], rbac: { create: false } })).toEqual(['pre-upgrade']);
  // Nothing is looked up for a hook that a later step needs anyway.
  expect(await events({ steps: [legacy, { ...IDLE, when: undefined }] })).toEqual(['pre-upgrade']);
  const guard = { when: { exists: { resources: ['nodes'], ...ABSENT } }, fail: { message: 'no' } };
  expect(await events({ steps: [{ ...guard, events: ['pre-upgrade'] }] })).toEqual(['pre-upgrade']);
});

test.for(HELM_MAJORS)('under Helm %i, a lookup that is forbidden names the way out', async (major, { ns }) => {
  const kubeconfig = await namespaceAdmin(ns);
  const steps = [{ deleteWebhookConfigurations: { names: ['old'] }, events: ['pre-install', 'pre-upgrade'] }];
  const render = (values: object) => hooksOf(major, ns, { steps, ...values }, undefined, kubeconfig);
  await expect(render({})).rejects.toThrow(/set_skipIdleHooks_to_false.*is forbidden/s);
  expect(eventsOf(await render({ skipIdleHooks: false }))).toEqual(['pre-install', 'pre-upgrade']);
});

test.for(HELM_MAJORS)('Helm %i keeps the hook of a once step whose markers are damaged', async (major, { ns }) => {
  await app(major, ns).deploy([]);
  const values = { steps: [{ ...IDLE, when: undefined, name: 'a', once: 'v1' }] };
  const own = { plan: 'shop', step: 'a' };
  const done = { key: 'key:v1', copy: 'shop-chartsweep' };
  const records = ['x', { revision: 1, uid: 1 }].map((record) => ({ ...own, done: { ...done, record } }));
  for (const markers of ['x', [null, 1, { ...own, done: 'x', others: 'x' }, { ...own, others: [[]] }, ...records]]) {
    const data = { 'state.json': JSON.stringify({ kind: 'Markers', formatVersion: MARKERS.version, markers }) };
    await api.apply(configMap(ns, 'chartsweep-once', {}, data));
    expect(eventsOf(await hooksOf(major, ns, values))).toContain('pre-upgrade');
  }
});

test('a template that gives an impossible name keeps the hook, whose Job explains it', async ({ ns }) => {
  await app(3, ns).deploy([]);
  const steps = [ifExists({ names: ['{{ .Release.Namespace }}/old'] })];
  expect(eventsOf(await hooksOf(3, ns, { steps }))).toEqual(['pre-upgrade']);
});
