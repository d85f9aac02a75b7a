import { Command, CommanderError, InvalidArgumentError, Option } from 'commander';
import { version } from '../../package.json';
import { EXIT, type Host } from '../commands/host.ts';
import { runInJob } from '../commands/job-command.ts';
import { rbac, validate } from '../commands/plan-commands.ts';
import { preview } from '../commands/preview/command.ts';
import { scan } from '../commands/scan/command.ts';
import { forget, history, holds, restore, undo } from '../commands/state-commands.ts';
import { watch } from '../commands/watch-command.ts';
import { troubleOf } from '../engine/results.ts';
import { UNWATCHED } from '../failure-watcher/gate.ts';
import { DRIVERS } from '../helm/storage.ts';
import { PlanError } from '../plan/plan.ts';
import { parseDuration } from '../util/duration.ts';
import { messageOf, UsageError } from '../util/errors.ts';
import { EVENTS } from '../util/events.ts';
import { parseNamespace, parseObjectName, parseReleaseName } from '../util/names.ts';
import { printable, printableLines } from '../util/text.ts';

function checked<T>(parse: (text: string) => T): (text: string) => T {
  return (text) => {
    try {
      return parse(text);
    } catch (error) {
      throw new InvalidArgumentError(`${messageOf(error)}.`);
    }
  };
}

/** An unset shell variable must not turn into whichever cluster is current. */
function parseChoiceOfCluster(text: string): string {
  if (text !== '') return text;
  throw new SyntaxError('It must not be empty');
}

const parseRevisions = (text: string): number[] => (text === 'none' ? [] : text.split(',').map(parseRevision));

function parseRevision(text: string): number {
  if (/^[1-9]\d{0,8}$/.test(text)) return Number(text);
  throw new SyntaxError('A revision is a whole number, 1 or more');
}

function parseTimeout(text: string): number {
  const ms = parseDuration(text);
  if (ms > 0) return ms;
  throw new SyntaxError('A run always has a deadline, so this must be more than 0');
}

const EXIT_CODES = `
Exit codes:
  0  done, or nothing to do; also any run of a Helm hook on a rollback event
  1  failed; a retry may help
  2  bad usage, a bad plan or no cluster; nothing was sent
  3  refused by a guard or for missing permissions; a retry will not help
  4  with --exit-code: something was listed`;

const PLAN_ARGUMENT = 'a file, or - for standard input (default: the text in CHARTSWEEP_PLAN)';

function createProgram(host: Host, finish: (code: number) => void): Command {
  const program = new Command('chartsweep')
    .description('Does the chores around a Helm upgrade, safely, and exits with a report.')
    .option(
      '-n, --namespace <name>',
      "the run's namespace (default: the context's, or the pod's)",
      checked(parseNamespace),
    )
    .option('--kubeconfig <file>', 'the kubeconfig to use', checked(parseChoiceOfCluster))
    .option('--context <name>', 'the kubeconfig context to use', checked(parseChoiceOfCluster))
    .addOption(
      new Option('-o, --output <format>', 'the format of the result; plan is for scan only')
        .choices(['text', 'json', 'plan'])
        .default('text'),
    )
    .option('--dry-run', 'send no write, and report what a real run would do')
    .addOption(
      new Option('--timeout <duration>', 'the deadline of the whole run')
        .argParser(checked(parseTimeout))
        .default(240_000, '4m'),
    )
    .addOption(
      new Option('--log-level <level>', 'what to log on standard error')
        .choices(['trace', 'debug', 'info', 'warn', 'error', 'fatal', 'silent'])
        .default('info'),
    )
    .version(version, '--version', 'print the version')
    .addHelpText('after', EXIT_CODES)
    .configureHelp({ showGlobalOptions: true })
    .configureOutput({
      writeOut: host.out,
      writeErr: (text) => host.err.write(printableLines(text)),
    })
    .exitOverride();

  function command<F>(
    usage: string,
    description: string,
    handler: (host: Host, flags: F, argument?: string) => Promise<number>,
  ): Command {
    const added = program.command(usage).description(description);
    return added.action(async () => {
      const flags = added.optsWithGlobals();
      if (flags.output === 'plan' && added.name() !== 'scan')
        throw new UsageError('Only scan has "-o plan". Use text or json.');
      finish(await handler(host, flags as F, added.args[0]));
    });
  }
  const takesPlan = (added: Command): Command =>
    added
      .argument('[plan]', PLAN_ARGUMENT)
      .addOption(new Option('--event <event>', 'only the steps of this event').choices(EVENTS))
      .option('--release <name>', 'the Helm release that the run belongs to', checked(parseReleaseName))
      .option(
        '--revision <number>',
        "that release's revision, so that its records are read by name",
        checked(parseRevision),
      )
      .addOption(new Option('--optional-namespaces <names>').argParser((text) => text.split(',')).hideHelp())
      .addOption(new Option('--older-revisions <numbers>').argParser(checked(parseRevisions)).hideHelp())
      .option('--hook', 'the run is a Helm hook, though it has no --revision')
      .option('--storage-namespace <name>', "where Helm keeps that release's records", checked(parseNamespace))
      .addOption(new Option('--storage-driver <driver>', 'how Helm keeps them (default: either)').choices(DRIVERS))
      .option('--job <name>', 'the Job that the run is in, which shows the deployer', checked(parseObjectName))
      .option('--copy <name>', 'which copy of the chart in that release this is', checked(parseObjectName))
      .option('--no-keda-rbac', "go without KEDA's permissions, with a warning where KEDA is installed");
  const ALL_NAMESPACES = ['-A, --all-namespaces', 'look in every namespace'] as const;
  const NO_WAIT = ['--no-wait', 'do not wait for restored workloads to be ready'] as const;
  const CONFIRM = ['--confirm <digest>', 'go on with what --dry-run has shown, by the digest that it printed'] as const;

  const knowsWatcher = (added: Command, description: string): Command =>
    takesPlan(added)
      .option('--watcher <name>', description, checked(parseObjectName))
      .addOption(new Option('--unwatched <cause>', 'why the chart has no watcher').choices(Object.keys(UNWATCHED)));

  command('scan', 'show what past upgrades have left in the cluster; it only reads', scan)
    .option(...ALL_NAMESPACES)
    .option('--exit-code', 'exit 4 if anything is found')
    .addOption(
      new Option('--pending-for <duration>', 'how long a release must have been pending to count as stuck')
        .argParser(checked(parseDuration))
        .default(600_000, '10m'),
    );
  knowsWatcher(command('run', 'run a plan', runInJob), "the chart's watcher, which must be ready before any step");
  knowsWatcher(
    command('watch', "be the chart's watcher: run the steps on failure if a revision does not succeed", watch),
    "the name of the watcher's objects",
  ).addOption(
    new Option('--abandon-after <duration>', 'how long a release may stay pending before it counts as failed')
      .argParser(checked(parseTimeout))
      .default(1_800_000, '30m'),
  );
  command('preview', "show what a chart's hooks would do to the cluster, and write nothing", preview)
    .argument('<file>', 'the output of "helm template", or - for standard input')
    .addOption(new Option('--event <event>', 'report only this event').choices(EVENTS));
  takesPlan(command('validate', "check a plan, a chart's values or its rendered Jobs, with no cluster", validate));
  knowsWatcher(
    command('rbac', 'print the ServiceAccount and the least RBAC that a plan needs', rbac),
    'the watcher that the run waits for',
  ).option(
    '--service-account <name>',
    'the name of the account and its roles',
    checked(parseReleaseName),
    'chartsweep',
  );
  command('holds', 'list what is held, what it will come back to, by whom and since when', holds)
    .option(...ALL_NAMESPACES)
    .option('--older-than <duration>', 'only the holds that have stood for this long', checked(parseDuration))
    .option('--exit-code', 'exit 4 if anything is listed');
  command('restore', 'release holds and bring the workloads back', restore)
    .option('--holder <name>', "release this holder's holds")
    .option('--all', "release every holder's holds")
    .option(...ALL_NAMESPACES)
    .option(...CONFIRM)
    .option(...NO_WAIT);
  command('history [run]', "list the stored runs and once markers, or print one run's report", history);
  command('undo <run>', 'reverse a run', undo)
    .option(...CONFIRM)
    .option(...NO_WAIT)
    .option(
      '--step-kubeconfig <[stored=]file>',
      "where a step's kubeconfig is on this machine; it can be repeated",
      (value: string, earlier: string[] = []) => [...earlier, value],
    );
  command('forget <plan/step>', 'clear a once marker', forget);
  return program;
}

/** The middle goes, since a message starts with the place and ends with the cause. */
const shortened = (line: string): string =>
  line.length > 2000 ? `${line.slice(0, 1000)}...${line.slice(-1000)}` : line;

/** Runs a command line, and gives its exit code. */
export async function execute(args: string[], host: Host): Promise<number> {
  let code: number = EXIT.succeeded;
  try {
    await createProgram(host, (result) => {
      code = result;
    }).parseAsync(args, { from: 'user' });
    return code;
  } catch (error) {
    if (error instanceof CommanderError) return error.exitCode === 0 ? EXIT.succeeded : EXIT.usage;
    const lines = error instanceof PlanError ? error.problems : [`error: ${messageOf(error)}`];
    const text = lines.map((line) => `${printable(shortened(line))}\n`).join('');
    host.err.write(text);
    host.terminationMessage(text);
    return error instanceof UsageError ? EXIT.usage : EXIT[troubleOf(error).status];
  }
}
