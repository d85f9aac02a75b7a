import { expect, test } from 'vitest';
import { findStuckPods, shrinkingStopsAt } from '../../src/resources/stuck-pods.ts';

const now = Date.parse('2026-01-01T01:00:00Z');
const ago = (seconds: number) => new Date(now - seconds * 1000).toISOString();

interface Shape {
  ready?: boolean;
  unreadyFor?: number;
  revision?: string;
  unscheduled?: boolean;
  crashing?: boolean;
  /** Seconds since the end of its grace period of 30 s. */
  overdue?: number;
}

const podsOf = (shapes: Shape[]) =>
  shapes.map(({ ready, unreadyFor = 600, revision = 'old', unscheduled, crashing, overdue }, index) => ({
    metadata: {
      name: `db-${index}`,
      labels: { 'controller-revision-hash': revision },
      ...(overdue !== undefined && { deletionTimestamp: ago(overdue), deletionGracePeriodSeconds: 30 }),
    },
    spec: { nodeName: unscheduled ? undefined : 'node' },
    status: {
      conditions: [{ type: 'Ready', status: ready ? 'True' : 'False', lastTransitionTime: ago(unreadyFor) }],
      containerStatuses: crashing ? [{ state: { waiting: { reason: 'CrashLoopBackOff' } } }] : [],
    },
  }));

function causes(shapes: Shape[], spec: object) {
  const set = {
    metadata: { name: 'db', creationTimestamp: ago(600) },
    spec: { replicas: shapes.length, updateStrategy: { rollingUpdate: { partition: 0 } }, ...spec },
    status: {
      currentRevision: 'old',
      updateRevision: 'new',
      currentReplicas: shapes.filter(({ revision }) => !revision).length,
    },
  };
  const stuck = findStuckPods(set, podsOf(shapes), { now, patienceMs: 30_000 });
  return stuck.map(({ pod, cause, notYet }) => `${pod.metadata.name} ${cause}${notYet ? ', not yet' : ''}`);
}

const ready = { ready: true };
const bare = { updateStrategy: { type: 'RollingUpdate' } };

test.for<[string, Shape[], object, string[]]>([
  ['no rollingUpdate, and the lowest pod', [{}, {}], bare, ['db-0 would-return', 'db-1 outdated, not yet']],
  ['no rollingUpdate, and the highest pod', [ready, {}], bare, ['db-1 outdated']],
  ['no rollingUpdate, and a pod that goes at once', [{ unscheduled: true }], bare, ['db-0 would-return']],
  ['no rollingUpdate, and a pod of a failed update', [ready, { revision: 'bad' }], bare, ['db-1 outdated']],
  [
    'no rollingUpdate in a parallel set',
    [{}, {}],
    { ...bare, podManagementPolicy: 'Parallel' },
    ['db-0 would-return, not yet', 'db-1 outdated'],
  ],
  ['a pod that ends as in any rollout', [{ overdue: -20, unreadyFor: 5 }], {}, []],
  ['a pod that was not Ready before its deletion', [{ overdue: -20 }], {}, ['db-0 terminating, not yet']],
  ['a pod a little past its grace period', [{ ...ready, overdue: 5 }], {}, ['db-0 terminating, not yet']],
  ['a pod long past its grace period', [{ overdue: 300 }], {}, ['db-0 terminating']],
  ['a surplus pod long past its grace period', [ready, { overdue: 300 }], { replicas: 1 }, ['db-1 terminating']],
  ['an updated pod that is slow', [{ revision: 'new' }], {}, []],
  ['an updated pod that crashes', [{ revision: 'new', crashing: true }], {}, ['db-0 broken']],
  [
    'an unready pod below the partition',
    [{}, ready],
    { updateStrategy: { rollingUpdate: { partition: 1 } } },
    ['db-0 below-partition'],
  ],
])('%s', ([, shapes, spec, wanted]) => {
  expect(causes(shapes, spec)).toEqual(wanted);
});

test.for<[Shape[], string | undefined]>([
  [[{}, {}], 'db-1'],
  [[ready, {}], undefined],
  [[{}, {}, ready], undefined],
  [[{}, {}, { overdue: -20 }], undefined],
  [[{ ...ready, overdue: 5 }, {}], undefined],
  [[{ ...ready, overdue: 300 }, {}], 'db-1'],
])('an ordered set with the pods %j stops shrinking at %s', ([shapes, name]) => {
  expect(shrinkingStopsAt(podsOf(shapes), now)?.metadata.name).toBe(name);
});
