import fc from 'fast-check';
import { expect, test } from 'vitest';
import { deletionsAmong } from '../../src/actions/unstick.ts';
import { builtIn } from '../../src/kube/built-in.ts';
import type { Observed } from '../../src/resources/conditions.ts';
import { findStuckPods } from '../../src/resources/stuck-pods.ts';

const clock = { now: Date.parse('2026-01-01T00:01:00Z'), patienceMs: 30_000 };
const STATES = ['ready', 'stuck', 'young', 'updated', 'terminating', 'missing'] as const;
type State = (typeof STATES)[number];

interface Shape {
  start?: number;
  partition?: number;
  parallel?: boolean;
}

function pod(name: string, state: State): Observed {
  const since = state === 'young' ? '2026-01-01T00:00:45Z' : '2026-01-01T00:00:00Z';
  return {
    metadata: {
      name,
      uid: name,
      resourceVersion: '1',
      labels: { 'controller-revision-hash': state === 'updated' ? 'new' : 'old' },
      deletionTimestamp: state === 'terminating' ? since : undefined,
    },
    status: {
      conditions: [{ type: 'Ready', status: state === 'ready' ? 'True' : 'False', lastTransitionTime: since }],
    },
  };
}

/** The ordinals that may be deleted now. */
function deletable(states: State[], { start = 0, partition, parallel }: Shape): number[] {
  const spec = {
    replicas: states.length,
    selector: {},
    template: {},
    ordinals: { start },
    updateStrategy: { rollingUpdate: { partition } },
    podManagementPolicy: parallel ? 'Parallel' : 'OrderedReady',
  };
  const metadata = { name: 'db', uid: 'db', resourceVersion: '1' };
  const object = { metadata, spec, status: { replicas: states.length, updateRevision: 'new' } };
  const pods = states.flatMap((state, index) => (state === 'missing' ? [] : pod(`db-${start + index}`, state)));
  return deletionsAmong(findStuckPods(object, pods.toReversed(), clock), { type: builtIn('statefulsets.apps'), object })
    .filter(({ blockedBy }) => !blockedBy)
    .map(({ object }) => Number(object.metadata.name.slice('db-'.length)));
}

test.for<[State[], Shape, number[]]>([
  [['ready', 'stuck'], {}, [1]],
  [['stuck', 'ready', 'stuck'], {}, [0, 2]],
  [['young', 'stuck'], {}, []],
  [['young', 'stuck'], { parallel: true }, [1]],
  [['updated', 'stuck'], {}, []],
  [['missing', 'stuck'], {}, []],
  [['terminating', 'stuck'], {}, []],
  [['stuck', 'stuck'], { partition: 1 }, []],
  [['stuck', 'stuck'], { partition: 1, start: 5, parallel: true }, [6]],
])('pods %j in a set %j: deletes %j', ([states, shape, ordinals]) => {
  expect(deletable(states, shape)).toEqual(ordinals);
});

test('only stuck pods at or above the partition are ever deleted, the lowest first', () => {
  const shapes = fc.record({ start: fc.nat(9), partition: fc.nat(3), parallel: fc.boolean() });
  const property = fc.property(fc.array(fc.constantFrom(...STATES)), shapes, (states, shape) => {
    const stuck = states.flatMap((state, at) => (state === 'stuck' && at >= shape.partition ? shape.start + at : []));
    const chosen = deletable(states, shape);
    expect(chosen).toEqual(shape.parallel ? stuck : stuck.slice(0, chosen.length));
  });
  fc.assert(property, { seed: 1, numRuns: 1000 });
});
