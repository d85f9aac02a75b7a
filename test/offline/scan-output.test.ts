import { expect, test } from 'vitest';
import { commandFor, planOf, renderScan } from '../../src/commands/scan/output.ts';
import { parsePlan } from '../../src/plan/plan.ts';
import { run } from '../support/process.ts';
import { chartsweep } from '../support/program.ts';

const orphan = (name: string, planned = true, message = 'It is left over.') => ({
  ...{ group: '', kind: 'Role', namespace: 'shop', name, reason: 'orphaned', message, next: message },
  fix: { step: { prune: { release: 'shop', names: [name] } }, run: { namespace: 'shop' }, planned },
});
const stepsOf = (text: string) => parsePlan(Buffer.from(text), 'plan.yaml').steps;

test('more findings than a plan holds give a valid plan that says so', () => {
  const findings = Array.from({ length: 9000 }, (_, index) => orphan(`role-${index}`, index < 250));
  const text = planOf({ findings, warnings: [] }, {});
  expect(stepsOf(text)).toHaveLength(200);
  expect(text).toMatch(/no room for \d+ more findings/);
});

test('text from the cluster stays text in the plan, in a command and on the terminal', async () => {
  const odd = `it's $(x) "a": {b} #c`;
  const message = '\u001b[2J\n- delete: {resources: [pods], all: true}\u2028- restore: {}';
  const findings = [orphan(odd, true, message), orphan('no'), orphan('1.10'), orphan('left', false, message)];

  expect(stepsOf(planOf({ findings, warnings: [message] }, {})).map(({ spec }) => spec.names)).toEqual([
    [odd],
    ['no'],
    ['1.10'],
  ]);
  expect(renderScan({ findings, warnings: [message], releases: 1 }, {}, false)).toMatch(/^[ -~\n]*$/);
  const command = commandFor(findings[0], { context: 'my cluster' }).replace(
    ' chartsweep ',
    ` sh -c 'printenv CHARTSWEEP_PLAN; echo "# $5"' - `,
  );
  const { stdout } = await run('sh', ['-c', command]);
  expect(stepsOf(stdout)[0].spec.names).toEqual([odd]);
  expect(stdout).toContain('# my cluster');
});

test('only scan and preview print a plan', async () => {
  const { code, stderr } = await chartsweep(['holds', '-o', 'plan'], { kubeconfig: false });
  expect({ code, stderr }).toEqual({
    code: 2,
    stderr: 'error: Only scan and preview have "-o plan". Use text or json.\n',
  });
});
