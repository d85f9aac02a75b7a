import { expect, test } from 'vitest';
import { lingering, missingCondition, type Observed } from '../../src/resources/conditions.ts';
import { unreadiness } from '../../src/resources/index.ts';

const metadata = { name: 'it', uid: 'uid', resourceVersion: '1', generation: 2 };
const observed = (spec: object, status: object) =>
  ({ metadata, spec, status: { observedGeneration: 2, ...status } }) as Observed;
const having = (type: string, status: string, rest = {}) => ({ conditions: [{ type, status, ...rest }] });

const STALE = 'its status is for generation 1, not 2';
const two = { replicas: 2 };
const rolledOut = { replicas: 2, updatedReplicas: 2, availableReplicas: 2, readyReplicas: 2 };
const scheduled = { desiredNumberScheduled: 2, updatedNumberScheduled: 2, numberAvailable: 2 };
const partitioned = { ...two, updateStrategy: { rollingUpdate: { partition: 1 } } };
const onDelete = { ...two, updateStrategy: { type: 'OnDelete' } };
const midUpdate = { currentRevision: 'a', updateRevision: 'b' };
const readyBut = (type: string, rest = {}) => ({
  conditions: [
    { type: 'Ready', status: 'True' },
    { type, status: 'True', ...rest },
  ],
});
const crashing = { phase: 'Running', containerStatuses: [{ state: { waiting: { reason: 'CrashLoopBackOff' } } }] };

test.for<[string, object, object, string | undefined]>([
  ['deployments.apps', two, rolledOut, undefined],
  ['deployments.apps', { replicas: 0 }, {}, undefined],
  ['deployments.apps', two, { ...rolledOut, observedGeneration: 1 }, STALE],
  ['deployments.apps', { replicas: 0 }, { observedGeneration: undefined }, 'its status is for generation 0, not 2'],
  ['deployments.apps', two, { ...rolledOut, updatedReplicas: 1 }, '1 of 2 pods are updated'],
  ['deployments.apps', two, { ...rolledOut, replicas: 4 }, '2 old pods are left'],
  ['deployments.apps', two, { ...rolledOut, availableReplicas: 1 }, '1 of 2 pods are available'],
  ['statefulsets.apps', two, rolledOut, undefined],
  ['statefulsets.apps', two, { ...rolledOut, observedGeneration: 1 }, STALE],
  ['statefulsets.apps', two, { ...rolledOut, readyReplicas: 1 }, '1 of 2 pods are ready'],
  ['statefulsets.apps', two, { ...rolledOut, updatedReplicas: 1 }, '1 of 2 pods are updated'],
  ['statefulsets.apps', partitioned, { ...rolledOut, updatedReplicas: 1 }, undefined],
  ['statefulsets.apps', onDelete, { ...rolledOut, updatedReplicas: 0 }, undefined],
  ['daemonsets.apps', {}, scheduled, undefined],
  ['daemonsets.apps', {}, { ...scheduled, observedGeneration: 1 }, STALE],
  ['daemonsets.apps', {}, { ...scheduled, updatedNumberScheduled: 1 }, '1 of 2 pods are updated'],
  ['daemonsets.apps', {}, { ...scheduled, numberAvailable: 0 }, '0 of 2 pods are available'],
  ['jobs.batch', {}, having('Complete', 'True'), undefined],
  ['jobs.batch', {}, { active: 1 }, 'it has not completed'],
  ['jobs.batch', {}, having('Failed', 'True', { reason: 'DeadlineExceeded' }), 'it has failed (DeadlineExceeded)'],
  ['pods', {}, having('Ready', 'True'), undefined],
  ['pods', {}, { ...having('Ready', 'True'), observedGeneration: 1 }, STALE],
  ['pods', {}, { phase: 'Succeeded' }, undefined],
  ['pods', {}, crashing, 'it is Running and not Ready (CrashLoopBackOff)'],
  ['customresourcedefinitions.apiextensions.k8s.io', {}, having('Established', 'True'), undefined],
  ['widgets.example.com', {}, { ...having('Ready', 'True'), observedGeneration: undefined }, undefined],
  ['widgets.example.com', {}, having('Ready', 'True', { observedGeneration: 1 }), STALE],
  ['widgets.example.com', {}, having('Ready', 'Unknown'), 'Ready is Unknown'],
  ['widgets.example.com', {}, { conditions: 'Ready' }, 'it has no Ready condition'],
  ['deployments.apps', two, { ...rolledOut, replicas: 3, updatedReplicas: 3 }, '1 surplus pods are left'],
  ['deployments.apps', { ...two, paused: true }, {}, '0 of 2 pods are updated (it is paused)'],
  [
    'deployments.apps',
    two,
    having('ReplicaFailure', 'True', { reason: 'FailedCreate' }),
    '0 of 2 pods are updated (FailedCreate)',
  ],
  ['statefulsets.apps', { replicas: 0 }, rolledOut, '2 surplus pods are left'],
  ['statefulsets.apps', two, { ...rolledOut, ...midUpdate }, 'its update to b has not finished'],
  ['statefulsets.apps', partitioned, { ...rolledOut, ...midUpdate }, undefined],
  ['replicasets.apps', two, rolledOut, undefined],
  ['replicasets.apps', two, { ...rolledOut, availableReplicas: 1 }, '1 of 2 pods are available'],
  ['replicasets.apps', { replicas: 1 }, rolledOut, '1 surplus pods are left'],
  ['jobs.batch', {}, having('Suspended', 'True'), 'it is suspended'],
  [
    'pods',
    {},
    having('PodScheduled', 'False', { reason: 'Unschedulable' }),
    'it is Pending and not Ready (Unschedulable)',
  ],
  ['persistentvolumeclaims', {}, { phase: 'Bound' }, undefined],
  ['persistentvolumeclaims', {}, { phase: 'Lost' }, 'it is Lost, not Bound'],
  ['persistentvolumes', {}, { phase: 'Released' }, 'it is Released, not Available'],
  ['configmaps', {}, { observedGeneration: undefined }, undefined],
  ['services', {}, {}, undefined],
  ['cronjobs.batch', {}, {}, undefined],
  ['poddisruptionbudgets.policy', {}, { observedGeneration: undefined }, 'its status is for generation 0, not 2'],
  ['nodes', {}, having('Ready', 'False'), 'Ready is False'],
  ['widgets.example.com', {}, readyBut('Reconciling'), 'Reconciling is True'],
  ['widgets.example.com', two, { readyReplicas: 2 }, undefined],
  ['widgets.example.com', two, { availableReplicas: 1 }, '1 of 2 pods are ready'],
  ['widgets.example.com', two, { replicas: 2 }, 'it has no Ready condition'],
  ['widgets.example.com', {}, { conditions: [null] }, 'it has no Ready condition'],
])('%s with spec %j and status %j: %s', ([resource, spec, status, why]) => {
  expect(unreadiness(resource, observed(spec, status))?.message).toBe(why);
});

const pastDeadline = having('Progressing', 'False', { reason: 'ProgressDeadlineExceeded' });

test.for<[string, object, boolean]>([
  ['deployments.apps', pastDeadline, true],
  ['deployments.apps', { ...pastDeadline, observedGeneration: 1 }, false],
  ['jobs.batch', having('FailureTarget', 'True'), true],
  ['pods', { phase: 'Failed' }, true],
  ['pods', crashing, false],
  ['customresourcedefinitions.apiextensions.k8s.io', having('NamesAccepted', 'False'), true],
  ['widgets.example.com', readyBut('Stalled'), true],
  ['widgets.example.com', readyBut('Stalled', { observedGeneration: 1 }), false],
])('%s with status %j is not ready, and ends a wait at once: %s', ([resource, status, isFinal]) => {
  const unmet = unreadiness(resource, observed(two, status));
  expect([unmet !== undefined, unmet?.status === 'Failed']).toEqual([true, isFinal]);
});

test('an object that is being deleted is not ready, and says which finalizers hold it', () => {
  const deleting = { ...metadata, deletionTimestamp: '2026-01-01T00:00:00Z', finalizers: ['a/b', 'c/d'] };
  const object = { ...observed(two, rolledOut), metadata: deleting };
  expect(unreadiness('deployments.apps', object)?.message).toBe('it is being deleted');
  expect(lingering(object)).toContain('a/b, c/d');
});

test('a condition is matched in any case, and may be wanted False', () => {
  const object = observed({}, having('Degraded', 'False'));
  expect(missingCondition(object, 'degraded', 'false')).toBeUndefined();
  expect(missingCondition(object, 'degraded')?.message).toBe('Degraded is False');
});
