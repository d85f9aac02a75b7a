// The options that several commands share. `preview` reads a rendered Job's arguments with the same ones.
import { type Command, InvalidArgumentError, Option } from 'commander';
import type { Invocation } from '../../engine/task.ts';
import { UNWATCHED } from '../../failure-watcher/gate.ts';
import type { Watcher } from '../../failure-watcher/permissions.ts';
import { DRIVERS } from '../../helm/storage.ts';
import { parseDuration } from '../../util/duration.ts';
import { messageOf } from '../../util/errors.ts';
import { EVENTS } from '../../util/events.ts';
import { parseNamespace, parseObjectName, parseReleaseName } from '../../util/names.ts';
import type { Flags } from './host.ts';

/** An option with a value that `parse` checks. `fallback` is its default, as a user would write it. */
export function option(
  flags: string,
  description: string,
  parse: (text: string) => unknown,
  fallback?: string,
): Option {
  const made = new Option(flags, description).argParser((text) => {
    try {
      return parse(text);
    } catch (error) {
      throw new InvalidArgumentError(`${messageOf(error)}.`);
    }
  });
  return fallback === undefined ? made : made.default(parse(fallback), fallback);
}

export const withOptions = (command: Command, options: Option[]): Command =>
  options.reduce((added, it) => added.addOption(it), command);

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

const LOG_LEVELS = ['trace', 'debug', 'info', 'warn', 'error', 'fatal', 'silent'];
const FORMATS = ['text', 'json', 'plan', 'markdown'];

export const GLOBAL_OPTIONS = [
  option('-n, --namespace <name>', "the run's namespace (default: the context's, or the pod's)", parseNamespace),
  option('--kubeconfig <file>', 'the kubeconfig to use', parseChoiceOfCluster),
  option('--context <name>', 'the kubeconfig context to use', parseChoiceOfCluster),
  new Option('-o, --output <format>', 'the format of the result; plan and markdown are for scan and preview')
    .choices(FORMATS)
    .default('text'),
  new Option('--dry-run', 'send no write, and report what a real run would do'),
  option('--timeout <duration>', 'the deadline of the whole run', parseTimeout, '4m'),
  new Option('--verbose', 'also list the objects that needed no change'),
  new Option('--log-level <level>', 'what to log on standard error').choices(LOG_LEVELS).default('info'),
];

export const PLAN_OPTIONS = [
  new Option('--event <event>', 'only the steps of this event').choices(EVENTS),
  option('--release <name>', 'the Helm release that the run belongs to', parseReleaseName),
  option('--revision <number>', "that release's revision, so that its records are read by name", parseRevision),
  option('--optional-namespaces <names>', '', (text) => text.split(',')).hideHelp(),
  option('--older-revisions <numbers>', '', parseRevisions).hideHelp(),
  new Option('--hook', 'the run is a Helm hook, though it has no --revision'),
  option('--storage-namespace <name>', "where Helm keeps that release's records", parseNamespace),
  new Option('--storage-driver <driver>', 'how Helm keeps them (default: either)').choices(DRIVERS),
  option('--job <name>', 'the Job that the run is in, which shows the deployer', parseObjectName),
  option('--copy <name>', 'which copy of the chart in that release this is', parseObjectName),
  new Option('--no-keda-rbac', "go without KEDA's permissions, with a warning where KEDA is installed"),
];

export const RUN_OPTIONS = [
  ...PLAN_OPTIONS,
  option('--watcher <name>', "the name of the chart's watcher, which a run waits for", parseObjectName),
  option('--watched-namespaces <names>', '', (text) => text.split(',')).hideHelp(),
  new Option('--unwatched <cause>', 'why the chart has no watcher').choices(Object.keys(UNWATCHED)),
];

export const WATCH_OPTIONS = [
  ...RUN_OPTIONS,
  option(
    '--abandon-after <duration>',
    'how long a release may stay pending before it counts as failed',
    parseTimeout,
    '30m',
  ),
];

export type PlanFlags = Flags &
  Omit<Invocation, 'namespace'> & {
    watcher?: string;
    unwatched?: keyof typeof UNWATCHED;
    watchedNamespaces?: string[];
  };

export function invocationOf(flags: PlanFlags, namespace: string): Invocation {
  const { event, release, revision, job, copy, hook, kedaRbac, optionalNamespaces } = flags;
  const { storageNamespace, storageDriver, olderRevisions } = flags;
  const records = { storageNamespace, storageDriver, olderRevisions };
  return { namespace, event, release, revision, job, copy, hook, kedaRbac, optionalNamespaces, ...records };
}

export function watcherOf(flags: PlanFlags, namespace: string): Watcher | undefined {
  const { watcher: name, release, revision, storageNamespace = namespace, storageDriver: driver } = flags;
  return name && release && revision ? { name, namespace, release, revision, storageNamespace, driver } : undefined;
}
