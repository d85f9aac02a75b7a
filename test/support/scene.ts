// The objects and the plan of one or more kinds of write, with checks of the state that they are in.

import { expect } from 'vitest';
import { api } from './api.ts';
import { holdsRecord } from './app.ts';
import { faultProxy } from './fault-proxy.ts';
import type { FaultHook } from './faults.ts';
import type { KubeObject } from './objects.ts';
import { fieldStore } from './pausable.ts';
import type { Report } from './program.ts';
import { stateOf } from './state.ts';
import { observed } from './workloads.ts';
import type { WriteKind } from './write-kinds.ts';

function essenceOf(object: KubeObject | undefined) {
  if (!object) return undefined;
  const { metadata, apiVersion: _apiVersion, kind: _kind, status: _status, ...content } = object;
  const managers = (metadata.managedFields ?? []).filter(({ subresource }) => subresource !== 'status');
  const { labels } = metadata;
  // The server counts a DaemonSet's templates here.
  const { 'deprecated.daemonset.template.generation': _count, ...annotations } = metadata.annotations ?? {};
  return { ...content, labels, annotations, managers: managers.map(({ manager }) => manager) };
}

/** A JSON merge patch. */
function merged(target: unknown, patch: unknown): unknown {
  if (typeof patch !== 'object' || patch === null || Array.isArray(patch)) return patch ?? undefined;
  const old = { ...(target as Record<string, unknown>) };
  return { ...old, ...Object.fromEntries(Object.entries(patch).map(([key, it]) => [key, merged(old[key], it)])) };
}

/** A controller's first status write would otherwise land in the middle of a run. */
const settled = (object: KubeObject) => object.apiVersion !== 'apps/v1' || observed(object);

export async function createScene(ns: string, kinds: WriteKind[]) {
  const manifests = (await Promise.all(kinds.map((kind) => kind.objects(ns)))).flat();
  const neutral = (name = '') => (name === ns ? 'NS' : name);
  const state = async () =>
    Object.fromEntries(
      await Promise.all(manifests.map(async (it) => [neutral(it.metadata.name), essenceOf(await api.get(it))])),
    );

  async function setUp() {
    const created = await Promise.all(manifests.map((it) => api.create(it)));
    const checks = await Promise.all(kinds.map((kind) => kind.prepare?.(ns)));
    await Promise.all(created.map(settled));
    return { before: await state(), checks };
  }
  let start = await setUp();

  return {
    ns,
    neutral,
    steps: kinds.flatMap((kind) => kind.steps(ns)),

    /** Starts again with new objects and no stored state, which costs far less than a new namespace. */
    async reset(): Promise<void> {
      await Promise.all([...manifests, ...(await stateOf(ns))].map((it) => api.remove(it)));
      start = await setUp();
    },

    /** The way to the cluster for any run of the plan, since it plays the missing controllers. */
    proxy: ({ kubeconfig, hook }: { kubeconfig?: string; hook?: FaultHook } = {}) =>
      faultProxy({
        kubeconfig,
        async hook(request, forward) {
          for (const kind of kinds) await kind.control?.(ns, request);
          return hook?.(request, forward);
        },
      }),

    /** Each step's objects, as `Effect` writes them. */
    changesIn: ({ steps }: Report) =>
      steps.flatMap(({ objects }) => objects.map(({ name, outcome }) => `${outcome} ${neutral(name)}`).sort()),

    async expectDone(): Promise<void> {
      expect(await state()).toEqual(kinds.reduce((all, { leaves }) => merged(all, leaves), start.before));
      for (const check of start.checks) if (check) expect(await check(), String(check)).toBe(true);
      const { holds = [] } = JSON.parse((await holdsRecord(ns))?.data?.['state.json'] ?? '{}');
      const holders = [{ holder: `${ns}/default` }];
      expect(holds).toMatchObject(
        kinds.flatMap((kind) =>
          Object.entries(kind.holds ?? {}).map(([name, replicas]) => ({ name, replicas, holders })),
        ),
      );
      const ofFields = JSON.parse(atob((await fieldStore(ns))?.data?.['state.json'] ?? btoa('{}'))).holds ?? [];
      expect(ofFields).toMatchObject(
        kinds.flatMap(({ fieldHolds = [] }) => fieldHolds.map((name) => ({ name, holders }))),
      );
    },

    async expectAsBefore(): Promise<void> {
      expect(await state()).toEqual(start.before);
      expect([await holdsRecord(ns), await fieldStore(ns)]).toEqual([undefined, undefined]);
    },
  };
}

export type Scene = Awaited<ReturnType<typeof createScene>>;
