// Helm serves as the validator: it checks a chart's values against any JSON Schema.
import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { chartsweep, helm, projectRoot, tempDir } from '../support/index.ts';
import { projectFile } from '../support/process.ts';

async function verdicts(plan: string) {
  const chart = tempDir({
    'Chart.yaml': '{apiVersion: v2, name: plan, version: 1.0.0}',
    'values.schema.json': projectFile('plan.schema.json'),
    'values.yaml': plan,
  });
  const schema = await helm(4)(['template', chart], { allowFailure: true });
  return { schema: schema.code === 0, program: (await chartsweep(['validate'], { plan })).code === 0 };
}

const examples = readdirSync(join(projectRoot, 'hooks')).filter((name) => name !== 'base');

test.for([
  ...examples.map((name) => projectFile(`hooks/${name}/plan.yaml`)),
  'steps: [{restore: }, {prune: {wanted: []}}]',
  'x-shared: {a: 1}\nsteps: [{name: a, once: 2, timeout: 0, delete: {resources: [pods], names: [1]}}]',
  'steps: [{setMetadata: {resources: [pods], selector: {a: true}, labels: {b: null}}}]',
])('the schema accepts valid plan %#', async (plan) => {
  expect(await verdicts(plan)).toEqual({ schema: true, program: true });
});

test.for([
  'step: []',
  'steps: [{name: a}]',
  'steps: [{restore: {}, prune: {}}]',
  'steps: [{delete: }]',
  'steps: [{prune: {wnated: [a]}}]',
  'steps: [{prune: {}, events: [post-upgrades]}]',
  'steps: [{prune: {}, timeout: 30}]',
  'steps: [{scaleDown: {names: []}}]',
  'steps: [{scaleDown: {names: ["api-*"]}}]',
  'steps: [{scaleDown: {selector: {}}}]',
])('the schema rejects %s, as the program does', async (plan) => {
  expect(await verdicts(plan)).toEqual({ schema: false, program: false });
});
