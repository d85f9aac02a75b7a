import fc from 'fast-check';
import { expect } from 'vitest';
import { formatSelector, labelMatcher } from '../../src/util/selector.ts';
import { api, expectExit, outcomes, runPlan, test } from '../support/index.ts';
import { labelSet, selectorSoup, selectorText } from '../support/selectors.ts';

const seed = 20_240_611;

function isAccepted(selector: string): boolean {
  try {
    return Boolean(formatSelector(selector));
  } catch {
    return false;
  }
}

test('a selector means the same to chartsweep as to the API server', async ({ ns: namespace }) => {
  for (const [index, labels] of fc.sample(labelSet, { seed, numRuns: 16 }).entries()) {
    await api.create({ apiVersion: 'v1', kind: 'Secret', metadata: { namespace, name: `s${index}`, labels } });
  }
  const list = (labelSelector?: string) => api.list('v1', 'Secret', { namespace, labelSelector });
  const all = await list();
  const selectors = [
    ...fc.sample(selectorText, { seed, numRuns: 100 }),
    ...new Set(fc.sample(selectorSoup, { seed, numRuns: 1000 }).filter(isAccepted)),
  ];
  for (const selector of selectors) {
    const ours = all.filter(({ metadata }) => labelMatcher(selector)(metadata.labels));
    expect(await list(selector), selector).toEqual(ours);
    expect(await list(formatSelector(selector)), selector).toEqual(ours);
  }
});

test('a name that is special in a URL or a field selector reaches that object and no other', async ({ ns }) => {
  const names = ['a?dryRun=All', 'a#b', 'a,b=c', 'a b', 'a\\b', 'a&b+c', 'système:été'];
  const role = (name: string) => ({
    apiVersion: 'rbac.authorization.k8s.io/v1',
    kind: 'Role',
    metadata: { namespace: ns, name, labels: { test: ns } },
  });
  for (const name of ['a', ...names]) await api.create(role(name));
  const selection = { resources: ['roles.rbac.authorization.k8s.io'], names, selector: { test: ns } };
  const plan = [{ setMetadata: { ...selection, allNamespaces: true, labels: { seen: 'yes' } } }, { delete: selection }];
  const { report } = expectExit(await runPlan(ns, plan), 0);
  expect(report.steps[0]?.objects.map(({ outcome }) => outcome)).toEqual(names.map(() => 'patched'));
  expect(outcomes(report)).toEqual(Object.fromEntries(names.map((name) => [name, 'deleted/selected'])));
  const left = await api.list('rbac.authorization.k8s.io/v1', 'Role', { namespace: ns });
  expect(left.map(({ metadata }) => [metadata.name, metadata.labels])).toEqual([['a', { test: ns }]]);
});
