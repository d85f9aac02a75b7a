// Whoever may edit a namespace may write its stored state. `undo` and `restore` do no more than they could, unless confirmed.
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { gunzipSync, gzipSync } from 'node:zlib';
import { expect } from 'vitest';
import { digestBesidesBundle } from '../../src/backup/saving.ts';
import { BUILT_IN_TYPES } from '../../src/kube/built-in.ts';
import { beyondEditRole } from '../../src/kube/edit-role.ts';
import { counts, idle } from '../support/app.ts';
import { runInProcess } from '../support/in-process.ts';
import {
  api,
  chartsweep,
  cluster,
  createCrd,
  eventually,
  expectExit,
  faultProxy,
  installKeda,
  kubeconfigText,
  namespace,
  outcomes,
  runPlan,
  tempDir,
  tempFile,
  test,
  unique,
  webhookConfiguration,
} from '../support/index.ts';
import { configMap } from '../support/state.ts';

const RBAC = 'rbac.authorization.k8s.io';
const EDIT = { apiVersion: `${RBAC}/v1`, kind: 'ClusterRole', name: 'edit' };

/** Changes the stored documents whose names start so, in whichever kind of object they are. */
async function tamper(ns, name, edit) {
  const all = await Promise.all(['ConfigMap', 'Secret'].map((kind) => api.list('v1', kind, { namespace: ns })));
  const stored = all.flat().filter(({ metadata }) => metadata.name.startsWith(`chartsweep-${name}`));
  expect(stored).not.toEqual([]);
  for (const object of stored) {
    const encoding = object.kind === 'Secret' ? 'base64' : 'utf8';
    const document = JSON.parse(Buffer.from(object.data['state.json'], encoding).toString());
    edit(document);
    await api.patch(object, { data: { 'state.json': Buffer.from(JSON.stringify(document)).toString(encoding) } });
  }
}

const tamperWithBackup = (ns, edit) =>
  tamper(ns, 'backup', (document) => {
    for (const part of (document.backups ?? [document]).flatMap(({ parts }) => parts)) {
      const items = JSON.parse(gunzipSync(Buffer.from(part.items, 'base64')).toString());
      edit(items, part);
      part.items = gzipSync(JSON.stringify(items)).toString('base64');
    }
  });

const ran = async (ns, plan) => expectExit(await runPlan(ns, plan), 0).report.run;
const deleting = (resource, name) => ({ delete: { resources: [resource], names: [name] } });
const command = (ns, args, options) => chartsweep([...args, '-n', ns, '-o', 'json', '--no-wait'], options);

/** Expects exit 3 and no write at all, and gives the report. */
async function refused(ns, ...args) {
  const proxy = await faultProxy();
  const { report } = expectExit(await command(ns, args, proxy), 3);
  expect([report.steps[0].reason, proxy.writes()]).toEqual(['unconfirmed', []]);
  return report;
}

const shown = ({ review }) => review.map(({ resource, name }) => `${resource}/${name}`).sort();

async function deletedBinding(ns) {
  const binding = await api.create({
    apiVersion: `${RBAC}/v1`,
    kind: 'RoleBinding',
    metadata: { namespace: ns, name: 'admins' },
    roleRef: { apiGroup: RBAC, kind: 'ClusterRole', name: 'admin' },
    subjects: [{ apiGroup: RBAC, kind: 'User', name: 'alice' }],
  });
  await api.create(configMap(ns, 'settings'));
  return {
    binding,
    run: await ran(ns, [deleting(`rolebindings.${RBAC}`, 'admins'), deleting('configmaps', 'settings')]),
  };
}

test('a role binding comes back only as it was shown and confirmed', async ({ ns }) => {
  const { binding, run } = await deletedBinding(ns);
  const setSubject = (name) =>
    tamperWithBackup(ns, (items) => {
      for (const { deleted } of items) if (deleted.subjects) deleted.subjects[0].name = name;
    });
  const { digest } = expectExit(await command(ns, ['undo', run, '--dry-run']), 0).report;
  await setSubject('mallory');

  expect(shown(await refused(ns, 'undo', run))).toEqual([`rolebindings.${RBAC}/admins`]);
  expect((await refused(ns, 'undo', run, '--confirm', digest)).digest).not.toBe(digest);
  const { stdout } = expectExit(await chartsweep(['undo', run, '-n', ns, '--dry-run']), 0);
  expect(stdout).toMatch(/subjects:[\s\S]*name: mallory[\s\S]*--confirm [\da-f]{64}/);

  await setSubject('alice');
  const { report } = expectExit(await command(ns, ['undo', run, '--confirm', digest]), 0);
  expect(outcomes(report)).toEqual({ admins: 'restored/re-created', settings: 'restored/re-created' });
  expect((await api.get(binding)).subjects).toEqual(binding.subjects);
  expectExit(await command(ns, ['undo', run]), 0);
});

test('at a terminal it shows the object, and asks', async ({ ns }) => {
  const { binding, run } = await deletedBinding(ns);
  const answering = (input) => runInProcess(['undo', run, '-n', ns], { KUBECONFIG: cluster.kubeconfig }, input, true);

  for (const input of ['n\n', '']) {
    expect(await answering(input)).toMatchObject({
      code: 3,
      stderr: expect.stringMatching(/name: alice[\s\S]*\[y\/N\]/),
    });
  }
  expect(await api.get(binding)).toBeUndefined();
  expect((await answering('y\n')).code).toBe(0);
  expect(await api.get(binding)).toBeDefined();
});

test('a backup cannot reach another namespace, the cluster, a volume or a definition unseen', async ({ ns }) => {
  const [other, { definition, resource }] = await Promise.all([namespace(), createCrd()]);
  const [victim] = await Promise.all([other, ns].map((it) => api.create(configMap(it, 'settings'))));
  const run = await ran(ns, [deleting('configmaps', 'settings')]);
  const spec = { accessModes: ['ReadWriteOnce'], storageClassName: '' };
  const volume = await api.create({
    apiVersion: 'v1',
    kind: 'PersistentVolume',
    metadata: { name: unique('volume') },
    spec: {
      ...spec,
      capacity: { storage: '1Gi' },
      hostPath: { path: '/nowhere' },
      claimRef: { namespace: ns, name: 'data', uid: 'old' },
    },
  });
  const claim = {
    apiVersion: 'v1',
    kind: 'PersistentVolumeClaim',
    metadata: { namespace: ns, name: 'data', uid: 'old', annotations: { 'pv.kubernetes.io/bind-completed': 'yes' } },
    spec: { ...spec, volumeName: volume.metadata.name },
  };
  const edit = ({ kind, metadata: { namespace, name, uid } }) => ({
    kind,
    namespace,
    name,
    uid,
    before: { labels: { forged: 'yes' } },
    after: { labels: { forged: null } },
  });
  const hook = webhookConfiguration('validating', unique('hook'), { url: 'https://hooks.test/@t0ken' });
  const own = await api.get({ apiVersion: 'v1', kind: 'Namespace', name: ns });
  const redefined = {
    version: 1,
    before: { spec: { ...definition.spec, names: { ...definition.spec.names, categories: ['forged'] } } },
    after: { digest: digestBesidesBundle(definition.spec) },
  };
  // With no report, all that is in the backup counts as the run's doing.
  await tamper(ns, 'history', ({ runs }) => delete runs[0].report);

  for (const [item, text] of [
    [{ resource: 'configmaps', deleted: configMap(other, 'planted', { uid: 'a' }) }, `outside namespace ${ns}`],
    [
      {
        resource: 'configmaps',
        ...edit(victim),
        fields: [{ path: ['data', 'key'], before: 'forged', after: 'value' }],
      },
      '"/data/key":"forged"',
    ],
    [{ resource: 'namespaces', ...edit(own), namespace: ns }, 'cluster-scoped'],
    [{ resource: 'configmaps', ...edit(definition), namespace: ns, redefined }, '"categories":["forged"]'],
    [{ resource: 'persistentvolumeclaims', deleted: claim }, volume.metadata.name],
    [
      {
        resource,
        deleted: { apiVersion: `${definition.spec.group}/v1`, kind: 'Widget', metadata: { namespace: ns, name: 'a' } },
      },
      resource,
    ],
    [
      { resource: 'validatingwebhookconfigurations.admissionregistration.k8s.io', deleted: hook },
      '"https://hooks.test"',
    ],
  ]) {
    await tamperWithBackup(ns, (items) => items.splice(0, items.length, item));
    const { review } = await refused(ns, 'undo', run);
    expect(JSON.stringify(review)).toContain(text);
  }

  // An edit of the same object is taken off before it is created, and could move it.
  const planted = configMap(ns, 'planted', { uid: 'a' });
  const moving = {
    resource: 'configmaps',
    ...edit(planted),
    fields: [{ path: ['metadata', 'namespace'], before: other, after: ns }],
  };
  await tamperWithBackup(ns, (items) => items.splice(0, 1, moving, { resource: 'configmaps', deleted: planted }));
  expect((await refused(ns, 'undo', run)).review).toMatchObject([{ action: 're-create', namespace: other }]);
});

test('a saved body that is not of its stated type is never sent', async ({ ns }) => {
  const { run } = await deletedBinding(ns);
  await tamperWithBackup(ns, (items) => {
    for (const item of items) {
      if (item.resource === 'configmaps') item.deleted.apiVersion = 'v1?dryRun=All';
      item.resource = 'configmaps';
    }
  });
  await tamper(ns, 'history', ({ runs }) => delete runs[0].report);
  const proxy = await faultProxy();

  const { report } = expectExit(await command(ns, ['undo', run], proxy), 3);

  expect(outcomes(report)).toEqual({ admins: 'refused/unreadable-state', settings: 'refused/unreadable-state' });
  expect(proxy.writes().filter(({ method }) => method === 'POST')).toEqual([]);
});

test('a stored kubeconfig path is never opened', async ({ ns }) => {
  await api.create(configMap(ns, 'settings'));
  const run = await ran(ns, [deleting('configmaps', 'settings')]);
  const mark = join(tempDir(), 'ran');
  const exec = { apiVersion: 'client.authentication.k8s.io/v1', command: 'touch', args: [mark] };
  const path = tempFile('kubeconfig', kubeconfigText(cluster.admin, { exec }));

  for (const kubeconfig of ['', path]) {
    await tamperWithBackup(ns, (_, part) => Object.assign(part, { kubeconfig }));
    expect(expectExit(await command(ns, ['undo', run, '--dry-run']), 2).stderr).toContain('--step-kubeconfig');
  }
  const { review } = await refused(ns, 'undo', run, '--step-kubeconfig', cluster.kubeconfig);
  expect(review).toMatchObject([{ name: 'settings', reason: expect.stringContaining('another API server') }]);
  await tamperWithBackup(ns, (_, part) => delete part.kubeconfig);
  await tamper(ns, 'history', ({ runs }) => runs[0].holds.push({ namespace: ns, kubeconfig: path }));
  expectExit(await command(ns, ['undo', run]), 2);

  expect(existsSync(mark)).toBe(false);
});

test("a history entry or a hold cannot release another namespace's holds unseen", async ({ ns }) => {
  const other = await namespace();
  await Promise.all([api.create(idle('server', { ns: other, replicas: 2 })), api.create(idle('api', { ns }))]);
  const theirs = await ran(other, [{ scaleDown: { names: ['server'], unlessUsedBy: { selector: 'uses=server' } } }]);
  await ran(ns, [{ scaleDown: { names: ['api'] } }]);
  await tamper(ns, 'history', ({ runs }) => Object.assign(runs[0], { run: theirs, holds: [{ namespace: other }] }));
  await tamper(ns, 'holds', ({ holds }) => {
    holds[0].holders[0].uses = [{ namespace: other, resources: ['deployments.apps'] }];
  });
  const holder = (await chartsweep(['holds', '-n', ns, '-o', 'json'])).report.holds[0].holder;

  for (const args of [
    ['undo', theirs],
    ['restore', '--all'],
    ['restore', '--holder', holder, '-A'],
  ])
    expect(shown(await refused(ns, ...args))).toEqual(['deployments.apps/server']);

  // A record that changes once the run is under way is not the one that was confirmed.
  const { digest } = await refused(ns, 'restore', '--all');
  let reads = 0;
  const proxy = await faultProxy({
    async hook({ path }) {
      if (path.endsWith(`/${other}/configmaps/chartsweep-holds`) && ++reads === 2)
        await tamper(other, 'holds', ({ holds }) => Object.assign(holds[0], { replicas: 50 }));
    },
  });
  expectExit(await command(ns, ['restore', '--all', '--confirm', digest], proxy), 3);
  expect(await counts(other)).toEqual({ server: 0 });

  // In its own namespace it is a plain count, from wherever the command is run.
  await tamper(other, 'holds', ({ holds }) => Object.assign(holds[0].holders[0], { holder: other }));
  expectExit(await command(ns, ['restore', '--holder', other, '-A']), 0);
  expect(await counts(other)).toEqual({ server: 50 });
});

test("a hold's record cannot write any type or field unseen", async ({ ns }) => {
  const { binding } = await deletedBinding(ns);
  const live = await api.create({ ...binding, metadata: { namespace: ns, name: 'admins' } });
  const { apiVersion, kind } = await installKeda();
  const scaler = await api.create({
    apiVersion,
    kind,
    metadata: { namespace: ns, name: 'scaler' },
    spec: { scaleTargetRef: { name: 'api' } },
  });
  await Promise.all([api.create(configMap(ns, 'flags')), api.create(idle('api', { ns }))]);
  await ran(ns, [
    { hold: { resources: ['configmaps'], names: ['flags'], set: { '/data/key': 'held' } } },
    { scaleDown: { names: ['api'] } },
  ]);
  await tamper(ns, 'field-holds', ({ holds: [hold] }) => {
    Object.assign(hold, { resource: `rolebindings.${RBAC}`, name: 'admins', uid: live.metadata.uid });
    hold.fields[0].edit = { path: ['subjects', '0', 'name'], before: 'mallory', after: 'alice' };
  });

  const report = await refused(ns, 'restore', '--all');

  expect(report.review).toMatchObject([
    { resource: 'deployments.apps', name: 'api', content: { replicas: 1, keda: { name: 'scaler' } } },
    { resource: `rolebindings.${RBAC}`, name: 'admins', content: { '/subjects/0/name': 'mallory' } },
  ]);
  expectExit(await command(ns, ['restore', '--all', '--confirm', report.digest]), 0);
  expect([await counts(ns), (await api.get(scaler)).metadata.annotations]).toEqual([{ api: 1 }, undefined]);
});

test('a custom type needs no confirmation once the edit role covers it', async ({ ns }) => {
  const { apiVersion, kind, resource, definition } = await createCrd();
  const widget = await api.create({ apiVersion, kind, metadata: { namespace: ns, name: 'a' }, spec: {} });
  const run = await ran(ns, [deleting(resource, 'a')]);
  await refused(ns, 'undo', run);
  const rule = { apiGroups: [definition.spec.group], resources: ['widgets'], verbs: ['create', 'patch'] };
  const metadata = { name: unique('widgets'), labels: { [`${RBAC}/aggregate-to-edit`]: 'true' } };
  await api.create({ apiVersion: `${RBAC}/v1`, kind: 'ClusterRole', metadata, rules: [rule] });
  await eventually(async () => JSON.stringify(await api.get(EDIT)).includes(definition.spec.group));

  expectExit(await command(ns, ['undo', run]), 0);

  expect(await api.get(widget)).toBeDefined();
});

test("the built-in types that are taken as editable are so in the cluster's own role", async () => {
  const { rules } = await api.get(EDIT);
  const may = (group, resource, verb) =>
    rules.some((it) => it.apiGroups.includes(group) && it.resources.includes(resource) && it.verbs.includes(verb));
  const editable = [];
  for (const type of BUILT_IN_TYPES)
    if (!(await beyondEditRole({ get: async () => undefined }, 'a', { type, namespace: 'a' }))) editable.push(type);

  expect(editable.length).toBeGreaterThan(15);
  for (const { group, plural, scalable } of editable) {
    const verbs = [may(group, plural, 'create'), may(group, scalable ? `${plural}/scale` : plural, 'patch')];
    expect(verbs, plural).toEqual([true, true]);
  }
});
