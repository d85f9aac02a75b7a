import { expect } from 'vitest';
import { faultProxy } from './fault-proxy.ts';
import { expectExit, objectWrites, outcomes } from './runs.ts';
import { undo } from './state.ts';

/** Undoes a run. The dry run before it must send no write and report the same; a repeat must change no object. */
export async function undoThoroughly(ns: string, run: string, flags: string[] = []) {
  const proxy = await faultProxy();
  const attempt = async (...args: string[]) =>
    expectExit(await undo(ns, run, [...flags, ...args], { kubeconfig: proxy.kubeconfig }), 0).report;
  const dry = await attempt('--dry-run');
  expect(proxy.writes()).toEqual([]);
  const real = await attempt();
  expect(outcomes(dry)).toEqual(outcomes(real));
  const writes = objectWrites(proxy.writes());
  const again = await attempt();
  expect(objectWrites(proxy.writes())).toEqual(writes);
  return { real: outcomes(real), again: outcomes(again), writes };
}
