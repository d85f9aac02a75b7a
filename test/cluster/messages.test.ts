// What other programs have said is cleaned before it is printed or stored, and printed commands can be pasted.
import { readFileSync } from 'node:fs';
import { load } from 'js-yaml';
import { expect } from 'vitest';
import {
  api,
  chartsweep,
  cluster,
  createCrd,
  deployment,
  eventually,
  expectExit,
  faultProxy,
  kubeconfigText,
  podSpec,
  programPath,
  run,
  runPlan,
  tempDir,
  tempFile,
  test,
  unique,
  untilRejected,
} from '../support/index.ts';
import { configMap } from '../support/state.ts';

const PASSWORD = 'hunter2-s3cret';

/** The printed report, the log and the stored report. */
async function everything(ns, { stdout, stderr, report }) {
  const stored = expectExit(await chartsweep(['history', report.run, '-n', ns, '-o', 'json']), 0);
  return stdout + stderr + stored.stdout;
}

test("a rejected patch names the field and the cause, and nothing of the object's content", async ({ ns }) => {
  const container = { env: [{ name: 'PASSWORD', value: `"}: ${PASSWORD}` }], args: [PASSWORD] };
  const template = { spec: podSpec({ container, pod: { restartPolicy: 'Never' } }) };
  const metadata = { namespace: ns, name: 'migrate' };
  await api.create({ apiVersion: 'batch/v1', kind: 'Job', metadata, spec: { suspend: true, template } });
  const gated = podSpec({ container, pod: { schedulingGates: [{ name: 'test/never' }] } });
  await eventually(() => api.create({ apiVersion: 'v1', kind: 'Pod', metadata, spec: gated }));
  const patch = (resource, set) => ({
    patch: { resources: [resource], names: ['migrate'], set },
    continueOnError: true,
  });

  const result = await runPlan(ns, [
    patch('jobs.batch', { '/spec/template/spec/containers/0/image': 'other' }),
    patch('pods', { '/spec/containers/0/args': ['other'] }),
    patch('jobs.batch', { '/spec/suspend': PASSWORD }),
    patch('jobs.batch', { '/spec/suspended': true }),
    patch('jobs.batch', { '/spec/podReplacementPolicy': PASSWORD }),
  ]);

  expect(await everything(ns, result)).not.toContain(PASSWORD);
  expect(result.report.steps.map(({ message }) => message)).toEqual([
    expect.stringContaining('spec.template: Invalid value: field is immutable'),
    expect.stringContaining('spec: Forbidden: pod updates may not change fields other than'),
    expect.stringMatching(/cannot unmarshal string .*spec.suspend of type bool/),
    expect.stringContaining('unknown field "spec.suspended"'),
    expect.stringMatching(/spec.podReplacementPolicy: Unsupported value: supported values: "\w+", "\w+"/),
  ]);
});

test('a denial names its policy and its reason, and not the values that it repeats', async ({ ns, skip }) => {
  const { resources } = await api.request('GET', '/apis/admissionregistration.k8s.io/v1');
  skip(!resources.some(({ kind }) => kind === 'ValidatingAdmissionPolicy'), 'it is served from Kubernetes 1.30');
  const name = unique('no-deletions');
  const settings = await api.create(configMap(ns, 'settings', {}, { password: PASSWORD }));
  const rule = { apiGroups: [''], apiVersions: ['v1'], operations: ['DELETE'], resources: ['configmaps'] };
  const head = { apiVersion: 'admissionregistration.k8s.io/v1', metadata: { name } };
  const messageExpression = `'it still has ' + oldObject.data.password + ', see https://me:t0ken@wiki.test/t0ken?t0ken'`;
  await api.create({
    ...head,
    kind: 'ValidatingAdmissionPolicy',
    spec: {
      matchConstraints: {
        namespaceSelector: { matchLabels: { 'kubernetes.io/metadata.name': ns } },
        resourceRules: [{ ...rule, resourceNames: ['settings'] }],
      },
      validations: [{ expression: 'false', messageExpression }],
    },
  });
  await api.create({
    ...head,
    kind: 'ValidatingAdmissionPolicyBinding',
    spec: { policyName: name, validationActions: ['Deny'] },
  });
  const path = `/api/v1/namespaces/${ns}/configmaps/${settings.metadata.name}`;
  await untilRejected(() => api.request('DELETE', path, { dryRun: ['All'] }), PASSWORD);

  const result = await runPlan(ns, [{ delete: { resources: ['configmaps'], names: ['settings'] } }]);

  expect(await everything(ns, result)).not.toMatch(/hunter2|t0ken/);
  expect(result.report.steps[0].message).toContain(
    `'${name}' with binding '${name}' denied request: it still has ..., see https://wiki.test`,
  );
});

test("a condition, an awaited value and a proxy's page are not repeated", async ({ ns }) => {
  const { apiVersion, kind, resource } = await createCrd();
  const message = `cannot reach postgres://app:${PASSWORD}@db.test:5432/shop with password "${PASSWORD}" or ${PASSWORD} or app:other-hunter2@tcp(db)`;
  const database = { apiVersion, kind, metadata: { namespace: ns, name: 'db' }, spec: { password: PASSWORD } };
  const status = { conditions: [{ type: 'Ready', status: 'False', reason: 'Unreachable', message }] };
  if (!(await api.create({ ...database, status })).status)
    await api.patch(database, { status }, { subresource: 'status' });
  await api.create(configMap(ns, 'old'));
  const proxy = await faultProxy({
    hook: ({ method }) => (method === 'DELETE' ? { status: 400, body: `Bad header: Bearer ${PASSWORD}` } : 'pass'),
  });
  const wait = (goal) => ({ wait: { resources: [resource], names: ['db'], for: goal }, timeout: '0s' });
  const steps = [
    wait('ready'),
    wait('jsonpath={.spec.password}=other'),
    { delete: { resources: ['configmaps'], names: ['old'] } },
  ];

  const result = await runPlan(
    ns,
    steps.map((step) => ({ ...step, continueOnError: true })),
    proxy,
  );

  expect(await everything(ns, result)).not.toContain(PASSWORD);
  expect(result.report.steps.map((step) => step.message)).toEqual([
    expect.stringContaining(
      'Unreachable: cannot reach postgres://db.test:5432 with password "..." or ... or ...@tcp(db)',
    ),
    expect.stringContaining('{.spec.password} is not as wanted'),
    expect.stringContaining('answered 400'),
  ]);
});

test("a failed plugin's words are on standard error, once, and in no report", async ({ ns }) => {
  const args = ['-c', `echo ${PASSWORD} >&2; exit 7`];
  const exec = { apiVersion: 'client.authentication.k8s.io/v1', command: '/bin/sh', args };
  const kubeconfig = tempFile('kubeconfig', kubeconfigText(cluster.admin, { exec }));

  const result = await runPlan(ns, [{ delete: { resources: ['configmaps'], names: ['old'] }, kubeconfig }]);

  expect(result.stderr.split('\n')).toContain(PASSWORD);
  expect(await everything(ns, { ...result, report: result.report, stderr: JSON.stringify(result.logs) })).not.toContain(
    PASSWORD,
  );
  expect(result.report.steps[0].message).toContain('failed with exit code 7');
});

test('the command that repeats a once step can be pasted into a shell', async ({ ns }) => {
  const step = { name: "drop 'cache'; touch ran", once: true, delete: { resources: ['configmaps'], names: ['old'] } };
  const plan = { name: '$(touch ran)', steps: [step] };
  expectExit(await runPlan(ns, plan), 0);
  const [, command] = (await runPlan(ns, plan)).report.steps[0].message.split('run: ');
  const cwd = tempDir();

  const script = `chartsweep() { "${process.execPath}" "${programPath}" "$@"; }; ${command}`;
  const { stdout } = await run('sh', ['-c', script], {
    cwd,
    env: { KUBECONFIG: cluster.kubeconfig, PATH: process.env.PATH },
  });

  expect(stdout).toContain(`Forgot ${plan.name}/${step.name}`);
  expect(() => readFileSync(`${cwd}/ran`)).toThrow('ENOENT');
});

test('a printed command reaches the cluster that the run was given', async ({ ns }) => {
  await api.create(deployment(ns, 'web', { paused: true, replicas: 2 }));
  const kubeconfig = tempFile('my config', readFileSync(cluster.kubeconfig));
  const context = load(readFileSync(kubeconfig, 'utf8'))['current-context'];
  const plan = [{ scaleDown: { names: ['web'] } }];
  const { report } = await runPlan(ns, plan, {
    kubeconfig: false,
    args: ['--kubeconfig', kubeconfig, '--context', context],
  });
  expect(report.restoreCommand).toContain(`--context ${context}`);

  const script = `chartsweep() { "${process.execPath}" "${programPath}" "$@" --no-wait; }; ${report.restoreCommand}`;
  const { stdout } = await run('sh', ['-c', script], { env: { KUBECONFIG: '/nowhere', PATH: process.env.PATH } });

  expect(stdout).toContain('from 0 to 2');
});
