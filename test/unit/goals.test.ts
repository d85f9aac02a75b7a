import { expect, test } from 'vitest';
import { ownStatusOf } from '../../src/change/goals.ts';
import { builtIn } from '../../src/kube/built-in.ts';
import { parsePlan } from '../../src/plan/plan.ts';

const object = {
  metadata: { name: 'a', generation: 2, labels: { 'app.kubernetes.io/part-of': 'shop', 'a-b': 'x=y}' } },
  spec: {
    replicas: 0,
    paused: false,
    tag: '1.0',
    requests: { storage: '1536Mi' },
    ports: [{ port: 80 }, { port: 443 }],
  },
  status: { observedGeneration: 2, phase: 'Not Yet', conditions: [{ type: 'Failed', status: 'True', reason: 'a.b' }] },
};
const planFor = (goal, resource = 'jobs.batch') =>
  parsePlan(
    Buffer.from(JSON.stringify({ steps: [{ wait: { resources: [resource], all: true, for: goal } }] })),
    'plan',
  );
const whyNot = (goal, live = object) => ownStatusOf(goal, { type: builtIn('jobs.batch'), object: live })?.message;

test.for([
  ['present', undefined],
  ['finished', undefined],
  ['condition=failed=true', undefined],
  ['condition=Failed=Later', 'Failed is True (a.b)'],
  ['jsonpath={.status.phase}', undefined],
  ['jsonpath={.spec.replicas}', undefined],
  ['jsonpath={status.phase}=Not Yet', undefined],
  [`jsonpath='{$.status.phase}'="Not Yet"`, undefined],
  ['jsonpath={.spec.paused}=false', undefined],
  ['jsonpath={.metadata.labels.app\\.kubernetes\\.io/part-of}=shop', undefined],
  [
    "jsonpath={.metadata.labels['app.kubernetes.io/part-of']}!=shop",
    "{.metadata.labels['app.kubernetes.io/part-of']} is shop",
  ],
  ['jsonpath={.metadata.labels.a-b}=x=y}', undefined],
  ['jsonpath={.status.conditions[?(@.reason=="a.b")].status}=True', undefined],
  ['jsonpath={.spec.ports[?(@.port>80.5)].port}=443', undefined],
  ['jsonpath={..storage}=1.5Gi', undefined],
  ['jsonpath={.spec.requests.storage}!=1.5Gi', '{.spec.requests.storage} is 1536Mi'],
  ['jsonpath={.spec.tag}=1', '{.spec.tag} is 1.0'],
  ['jsonpath={.spec.ports[*].port}=80', '{.spec.ports[*].port} is 443'],
  ['jsonpath={.spec.ports[*].port}!=80', '{.spec.ports[*].port} is 80'],
  ['jsonpath={.spec.typo}!=a', 'it has nothing at {.spec.typo}'],
  ['jsonpath={.spec.ports}=a', '{.spec.ports} is a map or a list, not one value'],
])('%s falls short by: %s', ([goal, why]) => {
  expect(planFor(goal).steps).toHaveLength(1);
  expect(whyNot(goal)).toBe(why);
});

test('a status that is behind is not trusted, though the spec is', () => {
  const behind = { ...object, status: { ...object.status, observedGeneration: 1 } };
  expect(whyNot('jsonpath={.status.phase}', behind)).toBe('its status is for generation 1, not 2');
  expect(whyNot('jsonpath={.spec.replicas}=0', behind)).toBeUndefined();
});

test('a Job that is only about to fail has not finished, and what is being deleted is not present', () => {
  const conditions = [{ type: 'FailureTarget', status: 'True' }];
  expect(whyNot('finished', { ...object, status: { conditions } })).toBe('it has not finished');
  expect(whyNot('present', { metadata: { deletionTimestamp: 'now' } })).toBe('it is being deleted');
});

test.for([
  ['jsonpath={.a[}', 'jobs.batch', 'is not a valid JSONPath'],
  ['jsonpath={range .items[*]}', 'jobs.batch', 'is not a valid JSONPath'],
  ['jsonpath=.status.phase=Running', 'jobs.batch', 'Write jsonpath={PATH}'],
  ['jsonpath={.a}==b', 'jobs.batch', 'Write jsonpath={PATH}'],
  ['jsonpath={.a}=', 'jobs.batch', 'Write jsonpath={PATH}'],
  ['finish', 'jobs.batch', 'Did you mean "finished"?'],
  ['finished', 'deployments.apps', 'is for Jobs and pods'],
  ['jsonpath={.data.key}', 'secrets', "a Secret's data is never read"],
])('the plan reader refuses %s for %s', ([goal, resource, message]) => {
  expect(() => planFor(goal, resource)).toThrow(message);
});

test.for([
  ['condition=Failed', 1, true],
  ['jsonpath={.status.phase}=Done', 1, true],
  ['jsonpath={.spec.ports[*].port}=443', 2, true],
  ['jsonpath={.spec.ports[*].port}=8080', 2, false],
  ['jsonpath={.status.phase}=Done', 2, false],
])('for %s, with a status of generation %i, doubt is %s', ([goal, observedGeneration, expected]) => {
  const live = { ...object, status: { ...object.status, observedGeneration } };
  expect(ownStatusOf(goal, { type: builtIn('jobs.batch'), object: live }).status === 'Unknown').toBe(expected);
});

test("a Secret's annotation is compared, but never quoted", () => {
  const secret = { metadata: { name: 'a', annotations: { copy: 'hunter2' } } };
  const why = (goal) => ownStatusOf(goal, { type: builtIn('secrets'), object: secret })?.message;
  expect(why('jsonpath={.metadata.annotations.*}=x')).toBe('{.metadata.annotations.*} is not as wanted');
  expect(why('jsonpath={.metadata..copy}!=hunter2')).toBe('{.metadata..copy} is not as wanted');
  expect(why('jsonpath={.metadata.annotations.copy}=hunter2')).toBeUndefined();
  expect(why('jsonpath={.metadata.name}=b')).toBe('{.metadata.name} is a');
});
