import { join } from 'node:path';
import { onCleanup, tempDir } from './cleanup.ts';
import { cluster } from './cluster/facts.ts';
import { eventually } from './eventually.ts';
import { projectRoot, type RunResult, start } from './process.ts';

export const programPath = join(projectRoot, 'dist/chartsweep.cjs');

export interface LogLine {
  level: number | string;
  msg: string;
  [field: string]: unknown;
}

/** The published JSON report, written out here so that the tests notice when the program departs from it. */
export interface Report {
  run: string;
  status: string;
  dryRun: boolean;
  steps: {
    name: string;
    action: string;
    status: string;
    objects: { kind: string; namespace?: string; name: string; outcome: string; reason?: string; message?: string }[];
    [field: string]: unknown;
  }[];
  [field: string]: unknown;
}

export interface ProgramOptions {
  /** Passed in CHARTSWEEP_PLAN: text as it stands, a list of steps, or a plan's fields. */
  plan?: string | object;
  /** The administrator's by default; `false` for none. */
  kubeconfig?: string | false;
  /** Added to a clean environment. */
  env?: NodeJS.ProcessEnv;
  cwd?: string;
  input?: string | Buffer;
  /** The built program; today's by default. */
  program?: string;
  /** Start the program in a process of its own, as `env`, `cwd` and `program` also do. */
  plain?: boolean;
}

export interface ProgramResult extends RunResult {
  logs: LogLine[];
  /** Reading it throws, with all that was printed, unless stdout is JSON. */
  readonly report: Report;
}

function planText(plan: ProgramOptions['plan']): string | undefined {
  if (typeof plan !== 'object') return plan;
  return JSON.stringify({
    apiVersion: 'chartsweep/v1',
    kind: 'Plan',
    ...(Array.isArray(plan) ? { steps: plan } : plan),
  });
}

function parseLogs(stderr: string): LogLine[] {
  return stderr.split('\n').flatMap((line) => {
    try {
      return line.startsWith('{') ? [JSON.parse(line)] : [];
    } catch {
      return [];
    }
  });
}

function parseReport({ code, stdout, stderr }: RunResult): Report {
  try {
    return JSON.parse(stdout);
  } catch {
    throw new Error(`chartsweep printed no JSON report (is "-o json" given?). Exit ${code}:\n${stdout}${stderr}`);
  }
}

function withReport(raw: RunResult): ProgramResult {
  // Not enumerable, so that printing or comparing a result without a report does not throw.
  const report = { get: () => parseReport(raw) };
  return Object.defineProperty({ ...raw, logs: parseLogs(raw.stderr) }, 'report', report) as ProgramResult;
}

function environmentOf({ plan, env, ...options }: ProgramOptions): NodeJS.ProcessEnv {
  const kubeconfig = options.kubeconfig ?? (process.env.CHARTSWEEP_TEST_CLUSTER ? cluster.kubeconfig : false);
  return {
    PATH: process.env.PATH,
    HOME: tempDir(),
    KUBECONFIG: kubeconfig || undefined,
    CHARTSWEEP_PLAN: planText(plan),
    ...env,
  };
}

/** Starts the built program. It is killed after the test if it still runs. */
export function startChartsweep(args: string[], options: ProgramOptions = {}) {
  const { cwd, input, program = programPath } = options;
  const command = [program, ...args];
  const { child, output, result } = start(process.execPath, command, { cwd, input, env: environmentOf(options) });
  onCleanup(() => child.kill('SIGKILL'));
  let ended = false;
  child.on('close', () => {
    ended = true;
  });

  /** Waits for a log line. A string or pattern is looked for anywhere in the line's JSON. */
  async function waitForLog(wanted: string | RegExp | ((line: LogLine) => boolean)): Promise<LogLine> {
    const matches = (line: LogLine) => {
      if (typeof wanted === 'function') return wanted(line);
      const text = `${line.msg}\n${JSON.stringify(line)}`;
      return typeof wanted === 'string' ? text.includes(wanted) : wanted.test(text);
    };
    const find = () => parseLogs(output.stderr).find(matches);
    await eventually(() => ended || find() !== undefined, { interval: 25 }).catch(() => {});
    const line = find();
    if (!line) throw new Error(`chartsweep never logged ${wanted}:\n${output.stderr}${output.stdout}`);
    return line;
  }

  return { child, result: result.then(withReport), waitForLog };
}

/** Runs a command to its end: in this process, unless an option needs one of its own. No exit code makes this throw. */
export async function chartsweep(args: string[], options: ProgramOptions = {}): Promise<ProgramResult> {
  const { env, cwd, program, plain, input } = options;
  if (env || cwd || program || plain) return startChartsweep(args, options).result;
  const { runInProcess } = await import('./in-process.ts');
  return withReport(await runInProcess(args, environmentOf(options), input));
}
