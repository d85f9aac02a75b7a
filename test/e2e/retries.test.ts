import { writeFileSync } from 'node:fs';
import { expect } from 'vitest';
import {
  cluster,
  eventually,
  expectExit,
  type Fault,
  faultProxy,
  kubeconfigText,
  outcomes,
  runArgs,
  secondApiServer,
  startChartsweep,
  tempFile,
  test,
} from '../support/index.ts';
import { CHORE, oneChore } from '../support/one-chore.ts';

test('a run carries on when the API server is killed and restarted', async () => {
  const second = await secondApiServer();
  await eventually(async () => Boolean(await second.api.get({ apiVersion: 'v1', kind: 'Namespace', name: 'default' })));
  const chore = await oneChore('default', second.api);
  const gate = { wait: { resources: ['configmaps'], names: ['gate'], for: 'absent' } };
  const closed = await second.api.create({
    apiVersion: 'v1',
    kind: 'ConfigMap',
    metadata: { namespace: 'default', name: 'gate' },
  });
  const program = startChartsweep(runArgs('default'), { plan: [gate, ...CHORE], kubeconfig: second.kubeconfig });
  await program.waitForLog('waiting for');
  await second.stop();
  await program.waitForLog('ECONNREFUSED');
  await second.restart();
  await second.api.remove(closed);
  const { report } = expectExit(await program.result, 0);
  expect(outcomes(report)).toMatchObject({ legacy: 'deleted/selected' });
  expectExit(await chore.run({ kubeconfig: second.kubeconfig }), 0);
});

test.for<Fault>([
  { status: 429 },
  { status: 500 },
  { status: 502, body: '<html>' },
  { status: 200, body: '{"kin' },
  'reset',
])('every request first meets %j', async (fault, { ns }) => {
  const chore = await oneChore(ns);
  const faulted = new Set<string>();
  const proxy = await faultProxy({
    hook({ method, path, query, body }) {
      const key = JSON.stringify([method, path, query, body]);
      if (faulted.delete(key)) return 'pass';
      faulted.add(key);
      return fault;
    },
  });
  await chore.expectDone(await chore.run({ kubeconfig: proxy.kubeconfig }));
});

test('a retry comes no sooner than Retry-After says', async ({ ns }) => {
  const chore = await oneChore(ns);
  const times: number[] = [];
  const proxy = await faultProxy({
    hook({ method }) {
      if (method === 'DELETE' && times.push(performance.now()) === 1) {
        return { status: 429, headers: { 'retry-after': '2' } };
      }
    },
  });
  await chore.expectDone(await chore.run({ kubeconfig: proxy.kubeconfig }));
  expect(Number(times[1]) - Number(times[0])).toBeGreaterThanOrEqual(2000);
});

test('a Retry-After beyond the deadline does not hold the run', async ({ ns }) => {
  const chore = await oneChore(ns);
  const proxy = await faultProxy({ hook: () => ({ status: 429, headers: { 'retry-after': '86400' } }) });
  const { report } = expectExit(await chore.run({ kubeconfig: proxy.kubeconfig, args: ['--timeout', '2s'] }), 1);
  expect(report.steps).toMatchObject([{ status: 'failed', reason: 'timeout' }]);
});

test.for([
  { status: 500, attempts: 6, exit: 1 },
  { status: 401, attempts: 4, exit: 1 },
  { status: 400, attempts: 1, exit: 1 },
  { status: 403, attempts: 1, exit: 3 },
])('a write that always gets $status is sent $attempts times', async ({ status, attempts, exit }, { ns }) => {
  const chore = await oneChore(ns);
  const proxy = await faultProxy({ hook: ({ method }) => (method === 'DELETE' ? { status } : 'pass') });
  const { report } = expectExit(await chore.run({ kubeconfig: proxy.kubeconfig }), exit);
  expect(report.steps[0]?.message).toContain(
    `delete configmaps "legacy" in namespace ${ns}: the API server answered ${status}`,
  );
  expect(proxy.requests.filter(({ method, path }) => method === 'DELETE' && path.endsWith('/legacy'))).toHaveLength(
    attempts,
  );
  await chore.expectUntouched();
});

test('refused connections are retried, and so is the 403 of a server that has just come up', async ({ ns }) => {
  const chore = await oneChore(ns);
  const proxy = await faultProxy({ hook: () => (proxy.requests.length === 1 ? { status: 403 } : 'pass') });
  await proxy.stop();
  const program = startChartsweep(runArgs(ns), { plan: CHORE, kubeconfig: proxy.kubeconfig });
  await program.waitForLog('ECONNREFUSED');
  await proxy.start();
  await chore.expectDone(await program.result);
});

test('a token that is replaced mid-run is read again after the 401', async ({ ns }) => {
  const chore = await oneChore(ns);
  const tokenFile = tempFile('token', `${cluster.admin.token}\n`);
  const proxy = await faultProxy({
    hook({ method, headers }) {
      if (method === 'DELETE' && !replaced) {
        replaced = true;
        writeFileSync(tokenFile, 'second');
      }
      if (!replaced) return 'pass';
      // From here on the real server takes only the new token.
      headers.authorization = `Bearer ${headers.authorization === 'Bearer second' ? cluster.admin.token : 'expired'}`;
    },
  });
  let replaced = false;
  await chore.expectDone(await chore.run({ kubeconfig: tempFile('config', kubeconfigText(proxy, { tokenFile })) }));
  expect(proxy.requests.filter(({ status }) => status === 401)).toMatchObject([{ method: 'DELETE' }]);
});
