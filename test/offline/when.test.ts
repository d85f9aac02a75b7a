import { expect, test } from 'vitest';
import { onceKeyOf } from '../../src/engine/task.ts';
import { labelledVersion } from '../../src/helm/marks.ts';
import { parsePlan } from '../../src/plan/plan.ts';
import { isInRange, parseRange, readVersion } from '../../src/util/version.ts';
import { containerOf, jobsOf, planOf, render, template } from '../support/rendering.ts';

const RANGES = [
  ['<2.0.0', '1.9.9 1.9.0-beta 2.0.0-rc.1 0.0.1', '2.0.0 2.0.0+build 10.0.0'],
  ['<2', '1.99.0 1.9.0-beta', '2.0.0-rc.1 2.0.0'],
  ['>=1.2, <2', '1.2.0 1.10.0', '1.1.9 2.0.0'],
  ['>= 1.2 < 3.0.0 || >= 4.2.3', '2.5.0 4.2.3', '3.0.0 4.2.2'],
  ['=>1.2,=<1.4', '1.2.0 1.4.9', '1.1.0 1.5.0'],
  ['!=1.2.3', '1.2.2 1.2.4', '1.2.3'],
  ['>=1 != 1.3.x, !=1.5.0', '1.2.0 1.4.0 1.5.1', '0.9.0 1.3.7 1.5.0'],
  ['1.2 - 1.4.5, !=1.3.0', '1.2.0 1.4.5', '1.3.0 1.4.6'],
  ['~1.2.3', '1.2.9', '1.3.0'],
  ['~>1.2', '1.2.9', '1.3.0'],
  ['^0.2.3', '0.2.9', '0.3.0'],
  ['v1.x', '1.0.0 1.5.0-alpha', '2.0.0'],
];

test.for(RANGES)('the range %s has %s, and not %s', ([range, inside, outside]) => {
  const among = (versions) => versions.split(' ').filter((it) => isInRange(it, parseRange(range)));
  expect([among(inside), among(outside)]).toEqual([inside.split(' '), []]);
});

test.for(['', ' ', 'latest', '<', '!=', '<2,', '<2 ||', '>=1.2.3.4', '<2 and >1'])('"%s" is no range', (text) =>
  expect(() => parseRange(text)).toThrow(/is not a range of versions/),
);

test.for([
  ['app-1.2.3', '1.2.3'],
  ['cert-manager-v1.14.0', '1.14.0'],
  ['k8s-1-app-2-10.0.1-rc.1', '10.0.1-rc.1'],
  ['app-1.2.3_abc123', '1.2.3'],
  ['app-1.2.3-4.5', '1.2.3-4.5'],
  ['istio-1.20-base-1.2.3', '1.2.3'],
  ['app-1.2', '1.2.0'],
  ['app-2024.01.05', '2024.1.5'],
  ['app', undefined],
  ['app-1.2.x', undefined],
])('the chart label %s has the version %s', ([label, version]) => {
  expect(labelledVersion({ metadata: { labels: { 'helm.sh/chart': label } } })).toBe(version);
  expect(readVersion(label)).toBeUndefined();
});

const db = { resources: ['statefulsets.apps'], names: ['db'] };
const read = (step) => parsePlan(Buffer.from(JSON.stringify({ steps: [{ delete: db, ...step }] })), 'plan').steps[0];

test.for([
  [{}, 'when: needs exists, absent or fromVersion'],
  [{ exist: db }, 'when.exist: is not a known field. Did you mean "exists"?'],
  [{ exists: { resources: ['pods'] } }, 'when.exists: selects nothing'],
  [{ absent: { names: ['db'] } }, 'when.absent.resources: is missing'],
  [{ absent: { ...db, chartVersion: 'old' } }, 'when.absent.chartVersion: "old" is not a range of versions'],
  [{ exists: { ...db, where: 'jsonpath={.spec[}' } }, 'when.exists.where: '],
  [{ exists: { ...db, where: 'absent' } }, 'Use the condition "absent" instead'],
  [{ exists: { ...db, where: 'finished' } }, '"finished" is for Jobs and pods'],
  [{ fromVersion: '<<2' }, 'when.fromVersion: "<<2" is not a range of versions'],
  [{ exists: db, driver: 'configmap' }, 'when.driver: means nothing without fromVersion'],
])('the conditions %j are a mistake', ([when, message]) => expect(() => read({ when })).toThrow(message));

test('fromVersion on a rollback is a mistake to the program and to the chart', async () => {
  const step = { delete: db, when: { fromVersion: '<2' }, events: ['pre-upgrade', 'post-rollback'] };
  expect(() => read(step)).toThrow('when.fromVersion: cannot be judged on post-rollback');
  expect((await template({ steps: [step] })).stderr).toContain('when.fromVersion cannot be judged on post-rollback');
});

test.concurrent.for([
  [{}, /when.*(minProperties|at least 1)/],
  // Helm would make 1.1 of 1.10.
  [{ fromVersion: 1.1 }, /fromVersion.*string/],
  [{ fromVersion: 'latest' }, /improper constraint: "?latest/],
  [{ absent: { ...db, chartVersion: '<<2' } }, /improper constraint: "?<<2/],
  [{ exists: { ...db, resources: ['deploymnets'] } }, /"deploymnets" is not a resource/],
])('the conditions %j fail already in helm template', async ([when, message]) => {
  expect((await template({ steps: [{ delete: db, when, events: ['pre-upgrade'] }] })).stderr).toMatch(message);
});

test("the chart's storageNamespace tells fromVersion where the records are", async () => {
  const steps = [{ delete: db, when: { fromVersion: '<2' }, events: ['pre-upgrade'] }];
  const [job] = jobsOf(await render({ steps, storageNamespace: 'flux' }));
  expect(JSON.parse(planOf(job)).steps[0].when).toEqual({ fromVersion: '<2', storageNamespace: 'flux' });
  // The first revision may be Argo CD's, and the Job finds out by reading itself.
  expect(containerOf(job).args).toContain(`--job=${job.metadata.name}`);
});

test.concurrent.for([3, 4])('Helm %i reads the same ranges', async (major) => {
  const steps = RANGES.map(([fromVersion]) => ({ delete: db, when: { fromVersion }, events: ['pre-upgrade'] }));
  expect(jobsOf(await render({ steps }, { major }))).toHaveLength(1);
});

test('conditions that are added to a once step do not make it run again', () => {
  const step = { name: 'a', once: true };
  expect(onceKeyOf(read({ ...step, when: { exists: db } }))).toBe(onceKeyOf(read(step)));
});
