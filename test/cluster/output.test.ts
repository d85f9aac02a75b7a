// What a person reads of a run: its text report, its progress at a terminal, and why a rollout has failed.
import { setTimeout as delay } from 'node:timers/promises';
import { expect } from 'vitest';
import { idle } from '../support/app.ts';
import {
  api,
  chartsweep,
  cluster,
  expectExit,
  faultProxy,
  programPath,
  run,
  runPlan,
  tempFile,
  test,
} from '../support/index.ts';
import { applySet, podsIn } from '../support/paper-pods.ts';
import { configMap, leastPrivileged } from '../support/state.ts';

const text = (ns: string, plan: object, ...args: string[]) => chartsweep(['run', '-n', ns, ...args], { plan });
const lastLine = ({ stdout }: { stdout: string }) => stdout.trimEnd().split('\n').at(-1);
const ESCAPE = '\u001b';

test('objects that needed no change are a count, and a warning is given once', async ({ ns }) => {
  const names = ['a', 'b', 'c'];
  for (const name of names) await api.create(configMap(ns, name, { labels: { tier: name === 'c' ? 'old' : 'new' } }));
  const plan = [
    { setMetadata: { resources: ['configmaps'], names, labels: { tier: 'new' } } },
    { name: 'one', scaleDown: { names: ['ghost'] } },
    { name: 'two', scaleDown: { names: ['ghost'] } },
  ];

  const { stdout } = expectExit(await text(ns, plan), 0);
  expect(stdout.match(/ConfigMap \S+/g)).toEqual([`ConfigMap ${ns}/c`]);
  expect(stdout.match(/.*ghost.*/g)).toEqual(['Warning: one, two: No selected workload is named ghost.']);
  expect(lastLine({ stdout })).toMatch(/succeeded in .*: 2 unchanged, 1 patched, \d+ absent\./);

  const verbose = expectExit(await text(ns, plan, '--verbose'), 0);
  expect(verbose.stdout.match(/ConfigMap \S+ +unchanged/g)).toHaveLength(3);
});

test('a run that can be undone ends with the command, and no other does', async ({ ns }) => {
  const settings = await api.create(configMap(ns, 'settings'));
  const plan = [{ delete: { resources: ['configmaps'], names: ['settings'] } }];
  expect((await text(ns, plan, '--dry-run')).stdout).not.toContain('undo');

  const [, command] = lastLine(expectExit(await text(ns, plan), 0)).split('To undo it, run: chartsweep ');
  expect((await text(ns, plan)).stdout).not.toContain('undo');
  expectExit(await chartsweep(command.split(' ')), 0);
  expect(await api.get(settings)).toBeDefined();

  await api.create(idle('web', { ns }));
  const stopAndStart = [{ scaleDown: { names: ['web'] } }, { restore: { wait: false } }];
  expect((await text(ns, stopAndStart)).stdout).not.toContain('undo');
  expect(lastLine(await text(ns, stopAndStart, '--event=pre-upgrade'))).toContain('chartsweep undo');
});

test('a failed run that leaves workloads stopped says so in its last line', async ({ ns }) => {
  await api.create(idle('web', { ns }));
  const never = { name: 'check', wait: { resources: ['configmaps'], names: ['go'], for: 'present', timeout: '0s' } };
  const result = await text(ns, { restoreOnFailure: false, steps: [{ scaleDown: { names: ['web'] } }, never] });
  expect(lastLine(expectExit(result, 1))).toMatch(
    /^Step check failed: .*go: does not exist\. Try again once it does\. .*stays stopped.*run: chartsweep restore -n /,
  );
});

test('a restore that has only waited in vain for readiness has left nothing stopped', async ({ ns }) => {
  const web = await api.create(idle('web', { ns, replicas: 2 }));
  expectExit(await runPlan(ns, [{ scaleDown: { names: ['web'] } }]), 0);
  const never = { wait: { resources: ['configmaps'], names: ['go'], for: 'present' }, timeout: '1ms' };
  const plan = [
    { ...never, continueOnError: true },
    { restore: {}, timeout: '3s' },
  ];

  const proxy = await faultProxy({
    hook: ({ path, isWrite }) => (isWrite && path.includes('/deployments/') ? { status: 400 } : 'pass'),
  });
  const denied = await chartsweep(['run', '-n', ns], { plan, kubeconfig: proxy.kubeconfig });
  expect(lastLine(expectExit(denied, 1))).toContain('may still be stopped');

  const { stdout } = expectExit(await text(ns, plan), 1);
  expect((await api.get(web)).spec.replicas).toBe(2);
  expect(stdout).toContain('its count is back');
  expect(stdout).not.toContain('stopped');
});

test('a rollout that fails names its pod, with the reason that it waits or its last Event', async ({ ns }) => {
  await applySet(ns, 'db');
  const [pod] = await podsIn(ns, 'db', 1);
  const plan = [{ wait: { resources: ['statefulsets.apps'], names: ['db'], for: 'ready', timeout: '0s' } }];
  const kubeconfig = await leastPrivileged(ns, plan);
  const cause = async (status: object) => {
    await api.patch(pod, { status }, { subresource: 'status' });
    return expectExit(await runPlan(ns, plan, { kubeconfig }), 1).report.steps[0].message;
  };
  const container = (fields: object) => ({
    containerStatuses: [{ name: 'main', image: 'db', imageID: '', ready: false, restartCount: 1, ...fields }],
  });

  const waiting = { reason: 'CreateContainerConfigError', message: 'secret "login" not found' };
  expect(await cause(container({ state: { waiting } }))).toContain(
    'its pod db-0 is waiting (CreateContainerConfigError: secret "login" not found)',
  );

  const lastState = { terminated: { exitCode: 137, reason: 'OOMKilled', message: 'hunter2' } };
  const crashing = await cause(container({ state: { waiting: { reason: 'CrashLoopBackOff' } }, lastState }));
  expect(crashing).toContain(`has crashed (CrashLoopBackOff, OOMKilled, exit code 137), and "kubectl logs db-0`);

  const involvedObject = { kind: 'Pod', namespace: ns, name: 'db-0', uid: pod.metadata.uid };
  const event = { type: 'Warning', reason: 'Unhealthy', message: 'Readiness probe failed: no login with hunter2' };
  await api.create({
    apiVersion: 'v1',
    kind: 'Event',
    metadata: { namespace: ns, name: 'e' },
    involvedObject,
    ...event,
  });
  const unready = await cause({ phase: 'Running', ...container({ state: { running: {} } }) });
  expect(unready).toContain('its pod db-0 is Running and not ready (Unhealthy: Readiness probe failed)');
  expect(crashing + unready).not.toContain('hunter2');

  const busy = await faultProxy({ hook: ({ path }) => (path.endsWith('/pods') ? delay(2500) : 'pass') });
  expect((await runPlan(ns, plan, busy)).report.steps[0].message).toContain('its pod db-0 is Running');
});

test('a terminal shows progress and no JSON, and only a terminal with colour gets escape codes', async ({ ns }) => {
  for (const name of ['a', 'b']) await api.create(configMap(ns, name, { finalizers: ['example.com/slow'] }));
  const start = (names: string[], timeout: string, shell: (command: string) => string[], env = {}) => {
    const steps = [{ name: 'clear', delete: { resources: ['configmaps'], names }, timeout }];
    const command = `${process.execPath} ${programPath} run -n ${ns} ${tempFile('plan', JSON.stringify({ steps }))}`;
    const [program, ...args] = shell(command);
    const all = { PATH: process.env.PATH, KUBECONFIG: cluster.kubeconfig, TERM: 'xterm', ...env };
    return run(program, args, { env: all, allowFailure: true });
  };
  const atTerminal = (command: string) => ['script', '-qec', `stty cols 200; ${command}`, '/dev/null'];
  const live = await start(['a', 'b'], '8s', atTerminal);
  const [plain, piped] = await Promise.all([
    start(['a'], '10s', atTerminal, { NO_COLOR: '1' }),
    // A longer wait would be logged twice.
    start(['a'], '5s', (command) => ['sh', '-c', command]),
  ]);

  expect(live.stdout).toContain(`[1/1] clear: 2 of 2 done, waiting for 2 objects: ConfigMap ${ns}/`);
  // The line is taken away and the cursor shown again before the report, which has no escape code.
  expect(live.stdout.lastIndexOf(`${ESCAPE}[?25h`)).toBeGreaterThan(live.stdout.lastIndexOf(`${ESCAPE}[?25l`));
  expect(live.stdout.lastIndexOf(ESCAPE)).toBeLessThan(live.stdout.indexOf('Step clear failed'));
  expect(plain.stdout).toContain(`clear: waiting for ConfigMap ${ns}/a`);
  expect(live.stdout + plain.stdout).not.toContain('{"');
  expect(plain.stdout + piped.stdout + piped.stderr).not.toContain(ESCAPE);
  const log = piped.stderr
    .trim()
    .split('\n')
    .map((line) => JSON.parse(line));
  expect(log).toMatchObject([
    { level: 'info', msg: 'run started', run: expect.any(String), namespace: ns, dryRun: false, steps: 1 },
    { level: 'info', msg: 'step started', step: 'clear', action: 'delete' },
    { level: 'info', msg: expect.stringMatching(/^waiting for /), step: 'clear', waitingFor: 1 },
    { level: 'error', step: 'clear', reason: 'timeout' },
  ]);
});
