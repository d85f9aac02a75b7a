// The options that several commands share. `preview` reads a rendered Job's arguments with the same ones.
import { type Command, InvalidArgumentError, Option } from 'commander';
import { UNWATCHED } from '../failure-watcher/gate.ts';
import { DRIVERS } from '../helm/storage.ts';
import { parseDuration } from '../util/duration.ts';
import { messageOf } from '../util/errors.ts';
import { EVENTS } from '../util/events.ts';
import { parseNamespace, parseObjectName, parseReleaseName } from '../util/names.ts';

export function checked<T>(parse: (text: string) => T): (text: string) => T {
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

export const withGlobalOptions = (program: Command): Command =>
  program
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
    );

const PLAN_ARGUMENT = 'a file, or - for standard input (default: the text in CHARTSWEEP_PLAN)';

export const withPlanOptions = (command: Command): Command =>
  command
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

export const withWatcherOptions = (command: Command, description: string): Command =>
  withPlanOptions(command)
    .option('--watcher <name>', description, checked(parseObjectName))
    .addOption(new Option('--unwatched <cause>', 'why the chart has no watcher').choices(Object.keys(UNWATCHED)));

export const withWatchOptions = (command: Command): Command =>
  withWatcherOptions(command, "the name of the watcher's objects").addOption(
    new Option('--abandon-after <duration>', 'how long a release may stay pending before it counts as failed')
      .argParser(checked(parseTimeout))
      .default(1_800_000, '30m'),
  );
