import { Command, CommanderError, Option } from 'commander';
import { version } from '../../package.json';
import { EXIT, type Host } from '../commands/host.ts';
import { runInJob } from '../commands/job-command.ts';
import {
  checked,
  withGlobalOptions,
  withPlanOptions,
  withWatcherOptions,
  withWatchOptions,
} from '../commands/options.ts';
import { rbac, validate } from '../commands/plan-commands.ts';
import { preview } from '../commands/preview/command.ts';
import { scan } from '../commands/scan/command.ts';
import { forget, history, holds, restore, undo } from '../commands/state-commands.ts';
import { watch } from '../commands/watch-command.ts';
import { troubleOf } from '../engine/results.ts';
import { PlanError } from '../plan/plan.ts';
import { parseDuration } from '../util/duration.ts';
import { messageOf, UsageError } from '../util/errors.ts';
import { EVENTS } from '../util/events.ts';
import { parseReleaseName } from '../util/names.ts';
import { printable, printableLines } from '../util/text.ts';

const EXIT_CODES = `
Exit codes:
  0  done, or nothing to do; also any run of a Helm hook on a rollback event
  1  failed; a retry may help
  2  bad usage, a bad plan or no cluster; nothing was sent
  3  refused by a guard or for missing permissions; a retry will not help
  4  with --exit-code: something was listed`;

export function createProgram(host: Host, finish: (code: number) => void): Command {
  const program = withGlobalOptions(new Command('chartsweep'))
    .description('Does the chores around a Helm upgrade, safely, and exits with a report.')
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
  const ALL_NAMESPACES = ['-A, --all-namespaces', 'look in every namespace'] as const;
  const NO_WAIT = ['--no-wait', 'do not wait for restored workloads to be ready'] as const;
  const CONFIRM = ['--confirm <digest>', 'go on with what --dry-run has shown, by the digest that it printed'] as const;

  command('scan', 'show what past upgrades have left in the cluster; it only reads', scan)
    .option(...ALL_NAMESPACES)
    .option('--exit-code', 'exit 4 if anything is found')
    .addOption(
      new Option('--pending-for <duration>', 'how long a release must have been pending to count as stuck')
        .argParser(checked(parseDuration))
        .default(600_000, '10m'),
    );
  withWatcherOptions(
    command('run', 'run a plan', runInJob),
    "the chart's watcher, which must be ready before any step",
  );
  withWatchOptions(
    command('watch', "be the chart's watcher: run the steps on failure if a revision does not succeed", watch),
  );
  command('preview', "show what a chart's hooks would do to the cluster, and write nothing", preview)
    .argument('<file>', 'the output of "helm template", or - for standard input')
    .addOption(new Option('--event <event>', 'report only this event').choices(EVENTS));
  withPlanOptions(
    command('validate', "check a plan, a chart's values or its rendered Jobs, with no cluster", validate),
  );
  withWatcherOptions(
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
