// Runs of the built program, with the checks that every case shares.
import { expect } from 'vitest';
import { faultProxy } from './fault-proxy.ts';
import type { ProxiedRequest } from './faults.ts';
import { chartsweep, type ProgramOptions, type ProgramResult, type Report } from './program.ts';

type Plan = NonNullable<ProgramOptions['plan']>;
type Options = ProgramOptions & { args?: string[] };

export const runArgs = (ns: string, args: string[] = []) => ['run', '-n', ns, '-o', 'json', ...args];

export const runPlan = (ns: string, plan: Plan, { args, ...options }: Options = {}) =>
  chartsweep(runArgs(ns, args), { plan, ...options });

/** Each object's `outcome/reason`, by name. A later step's result replaces an earlier one's. */
export function outcomes({ steps }: Pick<Report, 'steps'>): Record<string, string> {
  return Object.fromEntries(
    steps.flatMap(({ objects }) => objects.map((it) => [it.name, `${it.outcome}/${it.reason}`])),
  );
}

/** Checks the exit code, and shows the report if it is another. */
export function expectExit(result: ProgramResult, code: number): ProgramResult {
  expect(result.code, result.stdout || result.stderr).toBe(code);
  return result;
}

/** A controller's write got in first, which can happen at any time, and this one was sent again. */
const isSentAgain = ({ method, path, status, forwarded }: ProxiedRequest, later: ProxiedRequest[]) =>
  status === 409 && forwarded && method !== 'POST' && later.some((it) => it.method === method && it.path === path);

/** The writes that are not to chartsweep's own state. */
export const objectWrites = (writes: ProxiedRequest[]) =>
  writes
    .filter((write, index) => !isSentAgain(write, writes.slice(index + 1)))
    .filter(({ path }) => !/\/(configmaps|secrets)\/chartsweep-/.test(path))
    .map(({ method, path }) => `${method} ${path}`);

const essence = ({ status, steps }: Report) => ({
  status,
  steps: steps.map(({ name, status, objects }) => ({
    name,
    status,
    objects: objects.map((it) => JSON.stringify(it)).sort(),
  })),
});

/**
 * Runs a plan three times, and gives the middle, real, run. The dry run before it must send no write and report the
 * same. The run after it must change no object and end the same way.
 */
export async function runThoroughly(ns: string, plan: Plan, { args = [], kubeconfig, ...options }: Options = {}) {
  const proxy = await faultProxy({ kubeconfig: kubeconfig || undefined });
  const run = (...more: string[]) =>
    runPlan(ns, plan, { ...options, args: [...args, ...more], kubeconfig: proxy.kubeconfig });
  const dry = await run('--dry-run');
  expect(proxy.writes()).toEqual([]);
  const real = await run();
  expect(essence(dry.report)).toEqual(essence(real.report));
  expect(dry.code).toBe(real.code);
  const sent = proxy.writes();
  expect((await run()).code).toBe(real.code);
  expect(objectWrites(proxy.writes().slice(sent.length))).toEqual([]);
  return Object.assign(real, { writes: objectWrites(sent) });
}
