// A small plan and its objects, for tests in which the connection is the point.
import { expect } from 'vitest';
import { api } from './api.ts';
import type { ProgramResult } from './program.ts';
import { expectExit, outcomes, runPlan } from './runs.ts';

export const CHORE = [{ delete: { resources: ['configmaps'], names: ['legacy'] } }];

export async function oneChore(namespace: string, client = api) {
  const create = (name: string) =>
    client.create({ apiVersion: 'v1', kind: 'ConfigMap', metadata: { namespace, name } });
  const [legacy, bystander] = await Promise.all([create('legacy'), create('bystander')]);
  return {
    run: (options?: Parameters<typeof runPlan>[2]) => runPlan(namespace, CHORE, options),
    async expectDone(result: ProgramResult): Promise<void> {
      expect(outcomes(expectExit(result, 0).report)).toEqual({ legacy: 'deleted/selected' });
      expect([await client.get(legacy), await client.get(bystander)]).toEqual([undefined, bystander]);
    },
    async expectUntouched(): Promise<void> {
      expect([await client.get(legacy), await client.get(bystander)]).toEqual([legacy, bystander]);
    },
  };
}
