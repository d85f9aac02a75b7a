import { Command, CommanderError, Option } from 'commander';
import { version } from '../../package.json';
import { EXIT, type Flags, type Host } from '../commands/common/host.ts';
import {
  GLOBAL_OPTIONS,
  option,
  PLAN_OPTIONS,
  RUN_OPTIONS,
  WATCH_OPTIONS,
  withOptions,
} from '../commands/common/options.ts';
import { complete, completion, SHELLS } from '../commands/completion.ts';
import { forget } from '../commands/forget.ts';
import { regroup } from '../commands/helm/arguments.ts';
import { previewChart } from '../commands/helm/preview.ts';
import { HELM_PLUGIN, withHelmSettings } from '../commands/helm/settings.ts';
import { history } from '../commands/history.ts';
import { holds } from '../commands/holds.ts';
import { preview } from '../commands/preview/command.ts';
import { PREVIEW_OPTIONS } from '../commands/preview/options.ts';
import { rbac } from '../commands/rbac.ts';
import { restore } from '../commands/restore.ts';
import { run } from '../commands/run.ts';
import { scan } from '../commands/scan/index.ts';
import { undo } from '../commands/undo/index.ts';
import { validate } from '../commands/validate.ts';
import { watch } from '../commands/watch.ts';
import { troubleOf } from '../engine/results.ts';
import { PlanError } from '../plan/plan.ts';
import { parseDuration } from '../util/duration.ts';
import { messageOf, UsageError } from '../util/errors.ts';
import { parseReleaseName } from '../util/names.ts';
import { printable, printableLines } from '../util/text.ts';

const EXIT_CODES = `
Exit codes:
  0  done, or nothing to do; also any run of a Helm hook on a rollback event
  1  failed; a retry may help
  2  bad usage, a bad plan or no cluster; nothing was sent
  3  refused by a guard or for missing permissions; a retry will not help
  4  with --exit-code: something was listed`;

const ARGUMENTS: Record<string, string> = {
  plan: 'a file, or - for standard input (default: the text in CHARTSWEEP_PLAN)',
  file: 'the output of "helm template", or - for standard input',
  release: 'its name; or, with no chart, a file with the output of "helm template"',
  chart: 'as for "helm upgrade"',
  flags: 'those of "helm upgrade", such as -f, --set, --version, --reuse-values and --install',
  shell: 'the shell',
};
const PREVIEW = 'say whether an upgrade will pass, and what its hooks would do; it changes nothing';
const HELP = new Option('-h, --help', 'print this help');
const ALL_NAMESPACES = new Option('-A, --all-namespaces', 'look in every namespace');
const NO_WAIT = new Option('--no-wait', 'do not wait for restored workloads to be ready');
const CONFIRM = new Option('--confirm <digest>', 'go on with what --dry-run has shown, by the digest that it printed');

type Handler<F> = (host: Host, flags: F, ...args: string[]) => Promise<number>;

export function createProgram(host: Host, finish: (code: number) => void): Command {
  const program = withOptions(new Command(host.name ?? 'chartsweep'), GLOBAL_OPTIONS)
    .description('Does the chores around a Helm upgrade, safely, and exits with a report.')
    .version(version, '--version', 'print the version')
    .addHelpOption(HELP)
    .addHelpText('after', EXIT_CODES)
    .configureHelp({ showGlobalOptions: true })
    .configureOutput({ writeOut: host.out, writeErr: (text) => host.err.write(printableLines(text)) })
    .exitOverride();

  function command<F>(usage: string, description: string, handler: Handler<F>, options: Option[] = []): Command {
    const added = withOptions(program.command(usage).description(description), options);
    for (const argument of added.registeredArguments) argument.description = ARGUMENTS[argument.name()] ?? '';
    return added.action(async () => {
      const flags = withHelmSettings(host, added.optsWithGlobals<Flags>());
      if (['plan', 'markdown'].includes(flags.output) && !['scan', 'preview'].includes(added.name()))
        throw new UsageError(`Only scan and preview have "-o ${flags.output}". Use text or json.`);
      finish(await handler(host, flags as F, ...added.args));
    });
  }

  command('scan', 'show what past upgrades have left in the cluster; it only reads', scan, [
    ALL_NAMESPACES,
    new Option('--exit-code', 'exit 4 if anything is found'),
    option('--pending-for <duration>', 'how long a release must be pending to count as stuck', parseDuration, '10m'),
  ]);
  command('run [plan]', 'run a plan', run, RUN_OPTIONS);
  command('watch [plan]', "be the chart's watcher: run the steps on failure if a revision fails", watch, WATCH_OPTIONS);
  if (host.name === HELM_PLUGIN)
    command('preview <release> [chart] [flags...]', PREVIEW, previewChart, PREVIEW_OPTIONS);
  else command('preview <file>', PREVIEW, preview, PREVIEW_OPTIONS);
  command('validate [plan]', "check a plan, a chart's values or its rendered Jobs, offline", validate, PLAN_OPTIONS);
  command('rbac [plan]', 'print the ServiceAccount and the least RBAC that a plan needs', rbac, [
    ...RUN_OPTIONS,
    option('--service-account <name>', 'the name of the account and its roles', parseReleaseName, 'chartsweep'),
  ]);
  command('holds', 'list what is held, what it will come back to, by whom and since when', holds, [
    ALL_NAMESPACES,
    option('--older-than <duration>', 'only the holds that have stood for this long', parseDuration),
    new Option('--exit-code', 'exit 4 if anything is listed'),
  ]);
  command('restore', 'release holds and bring the workloads back', restore, [
    new Option('--holder <name>', "release this holder's holds"),
    new Option('--all', "release every holder's holds"),
    ALL_NAMESPACES,
    CONFIRM,
    NO_WAIT,
  ]);
  command('history [run]', "list the stored runs and once markers, or print one run's report", history);
  command('undo <run>', 'reverse a run', undo, [CONFIRM, NO_WAIT]).option(
    '--step-kubeconfig <[stored=]file>',
    "where a step's kubeconfig is on this machine; it can be repeated",
    (value: string, earlier: string[] = []) => [...earlier, value],
  );
  command('forget <plan/step>', 'clear a once marker', forget);
  command('completion <shell>', 'print the completion script for a shell', completion).registeredArguments[0]?.choices(
    SHELLS,
  );
  program
    .command('complete [words...]', { hidden: true })
    .action(async (words) => finish(await complete(host, program, words)));
  return program;
}

/** The middle goes, since a message starts with the place and ends with the cause. */
const shortened = (line: string): string =>
  line.length > 2000 ? `${line.slice(0, 1000)}...${line.slice(-1000)}` : line;

/** Runs a command line, and gives its exit code. */
export async function execute(args: string[], host: Host): Promise<number> {
  let code: number = EXIT.succeeded;
  try {
    const words = host.name === HELM_PLUGIN ? regroup(args, [...GLOBAL_OPTIONS, ...PREVIEW_OPTIONS, HELP]) : args;
    // kubectl and Helm take `-o=json`, where commander would keep the "=" as part of the value.
    const spelled = words.map((word) => word.replace(/^(-[no])=(?=.)/, '$1'));
    await createProgram(host, (result) => (code = result)).parseAsync(spelled, { from: 'user' });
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
