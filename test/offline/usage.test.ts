import { expect, test } from 'vitest';
import { tempDir, tempFile } from '../support/cleanup.ts';
import { chartsweep, type ProgramOptions } from '../support/program.ts';
import { expectExit } from '../support/runs.ts';

const plan = 'steps: [{restore: {}}]';
const offline = (args: string[], options?: ProgramOptions) => chartsweep(args, { kubeconfig: false, ...options });

async function expectUsageError(args: string[], says: string, options?: ProgramOptions): Promise<string> {
  const { stdout, stderr } = expectExit(await offline(args, options), 2);
  expect(stderr).toContain(says);
  expect(stderr).not.toMatch(/^\s+at |undefined/m);
  expect(stdout).toBe('');
  return stderr;
}

test.concurrent.for([
  ['', 'Usage: chartsweep'],
  ['rnu', 'Did you mean run?'],
  ['run --dryrun', 'Did you mean --dry-run?'],
  ['run a b', 'too many arguments'],
  ['run', 'No plan'],
  ['run missing.yaml', 'missing.yaml: no such file'],
  ['run .', 'it is a directory'],
  ['run -', 'stdin: it is empty'],
  ['run --timeout 30', 'as in "30s"'],
  ['run --timeout 0', 'more than 0'],
  ['run --event upgrade', 'pre-upgrade'],
  ['run --revision 0', '1 or more'],
  ['run --namespace=', 'must not be empty'],
  ['holds --context=', 'must not be empty'],
  ['holds --kubeconfig=', 'must not be empty'],
  ['holds -o yaml', 'text, json'],
  ['restore', '--holder NAME, or --all'],
  ['undo', "missing required argument 'run'"],
  ['forget step', 'PLAN_NAME/STEP'],
  ['holds', 'No cluster is configured'],
])('"chartsweep %s" exits 2', ([line = '', says = '']) => expectUsageError(line.split(' ').filter(Boolean), says));

const kubeconfigWith = (cluster: string, user = '{token: s3cret}') =>
  `current-context: a\ncontexts: [{name: a, context: {cluster: b, user: c}}]\nclusters: [{name: b, cluster: ${cluster}}]\nusers: [{name: c, user: ${user}}]`;

test.concurrent.for([
  ['users: [{token: s3cret', 'invalid YAML on line'],
  ['', 'no current context'],
  ['current-context: prd\ncontexts: [{name: prod}]', 'Did you mean "prod"?'],
  ['current-context: a\ncontexts: [{name: a}]', 'names no cluster'],
  ['current-context: a\ncontexts: {a: b}', 'contexts must be a list'],
  [kubeconfigWith('{}'), 'server is missing'],
  [kubeconfigWith('{server: "https://a b"}'), 'is not a URL'],
  [kubeconfigWith('{server: "https://a.invalid", proxy-url: "http://me:s3cret@a b"}'), 'proxy'],
])('the kubeconfig %j exits 2, and is not quoted', async ([text = '', says = '']) => {
  const stderr = await expectUsageError(['run'], says, { plan, kubeconfig: tempFile('config', text) });
  expect(stderr).not.toContain('s3cret');
});

test('a KUBECONFIG that names no file is no reason to use another cluster', async () => {
  const env = { HOME: tempDir({ '.kube/config': 'not: [read' }) };
  await expectUsageError(['holds'], 'KUBECONFIG names no file', { kubeconfig: 'missing', env });
});

test('a plan comes from a file, standard input or the environment', async () => {
  const results = await Promise.all([
    offline(['validate', tempFile('plan.yaml', plan)], { plan: 'ignored' }),
    offline(['validate', '-'], { input: plan }),
    offline(['validate'], { plan }),
  ]);
  for (const result of results) expect(result).toMatchObject({ code: 0, stdout: 'The plan is valid: 1 step.\n' });
});

test.concurrent.for(['--help', '--version', 'help'])('%s exits 0', async (flag) => {
  expect(await offline([flag])).toMatchObject({ code: 0, stdout: expect.stringMatching(/\S/), stderr: '' });
});

test('text from a plan or an argument cannot steer the terminal', async () => {
  const text = '\u001b[2J\u009b\u202e\r';
  for (const [args, options] of [[[text]], [['run', text]], [['run'], { plan: [{ [text]: 1 }] }]] as const) {
    expect(await expectUsageError([...args], '\\u001b[2J', options)).toMatch(/^[ -~\n]*$/);
  }
});
