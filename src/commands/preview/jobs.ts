// Finds chartsweep's Jobs among rendered objects, and reads each as its pod would: flags, plan and mounted files.
import { posix } from 'node:path';
import type { V1Container, V1JobSpec, V1PodSpec } from '@kubernetes/client-node';
import { Command } from 'commander';
import type { Rendered } from '../../helm/manifest.ts';
import { type Document, hookEventsOf, MAX_RENDERED_BYTES, readRendered } from '../../helm/rendered.ts';
import type { Strings } from '../../kube/objects.ts';
import { PlanError, parsePlan } from '../../plan/plan.ts';
import { UsageError } from '../../util/errors.ts';
import type { HookEvent } from '../../util/events.ts';
import { decodeText } from '../../util/text.ts';
import type { PlanFlags } from '../common/options.ts';
import { GLOBAL_OPTIONS, WATCH_OPTIONS, withOptions } from '../common/options.ts';
import type { Placed } from './advice.ts';

export interface RenderedJob extends Placed {
  object: Rendered;
  planText: string;
  /** When it is started. An ordinary Job starts on `rollout`, and a CronJob on no event. */
  startsOn: string[];
  /** A watcher's `event` is `failure`. */
  flags: PlanFlags;
  /** Undefined unless a rendered ConfigMap or Secret is mounted there. */
  fileAt(path: string): Buffer | undefined;
}

const PLAN = 'CHARTSWEEP_PLAN';

type Stored = Rendered & Partial<Record<'data' | 'binaryData' | 'stringData', Strings>>;

function contentOf(objects: Stored[], kind: string, name: string | undefined, key: string): Buffer | undefined {
  const found = objects.find((it) => it.kind === kind && it.metadata.name === name);
  const [plain, encoded] = kind === 'Secret' ? [found?.stringData, found?.data] : [found?.data, found?.binaryData];
  if (typeof plain?.[key] === 'string') return Buffer.from(plain[key]);
  return typeof encoded?.[key] === 'string' ? Buffer.from(encoded[key], 'base64') : undefined;
}

function mountedFile(objects: Rendered[], pod: V1PodSpec, container: V1Container, path: string): Buffer | undefined {
  for (const { name, mountPath, subPath = '' } of container.volumeMounts ?? []) {
    const relative = posix.relative(mountPath, posix.resolve('/', path));
    const volume = pod.volumes?.find((it) => it.name === name);
    if (!volume || relative.startsWith('../')) continue;
    const file = posix.join(subPath, relative);
    const own = {
      configMap: volume.configMap,
      secret: volume.secret && { ...volume.secret, name: volume.secret.secretName },
    };
    for (const { configMap, secret } of volume.projected?.sources ?? [own]) {
      const source = configMap ?? secret;
      const key = source?.items ? source.items.find((it) => it.path === file)?.key : file;
      const content = source && key && contentOf(objects, configMap ? 'ConfigMap' : 'Secret', source.name, key);
      if (content) return content;
    }
  }
  return undefined;
}

/** A plan in a Secret is not read, since a message about its mistakes would quote it. */
function planTextOf(objects: Rendered[], pod: V1PodSpec, container: V1Container, path?: string): string | undefined {
  const configMaps = objects.filter(({ kind }) => kind === 'ConfigMap');
  if (path) return mountedFile(configMaps, pod, container, path)?.toString();
  const { value, valueFrom } = container.env?.findLast(({ name }) => name === PLAN) ?? {};
  const { name, key = '' } = valueFrom?.configMapKeyRef ?? {};
  // The kubelet turns $$ into $.
  return value?.replaceAll('$$', () => '$') ?? contentOf(configMaps, 'ConfigMap', name, key)?.toString();
}

function specOf({ kind, spec }: Rendered): V1JobSpec | undefined {
  if (kind === 'CronJob') return (spec as { jobTemplate?: { spec?: V1JobSpec } } | undefined)?.jobTemplate?.spec;
  return kind === 'Job' || kind === 'ReplicaSet' ? (spec as V1JobSpec | undefined) : undefined;
}

function startsOf(object: Rendered, event: HookEvent | undefined): string[] {
  if (object.kind === 'CronJob') return [];
  // The hook of the watcher, and of Argo CD's Job for a failure, only says when it is created.
  return event === 'failure' ? [event] : (hookEventsOf(object) ?? ['rollout']);
}

/** The kubelet fills in `$(NAME)`, so a flag with such a value is left out. */
function parseArguments(args: string[], where: string): Command {
  const takesVariable = (arg: string, at: number): boolean =>
    /^-[\w-]+$/.test(arg) && /^[^-]*\$\(/.test(args[at + 1] ?? '');
  const known = args.filter((arg, at) => !arg.includes('$(') && !takesVariable(arg, at));
  return withOptions(new Command(), [...GLOBAL_OPTIONS, ...WATCH_OPTIONS])
    .allowUnknownOption()
    .allowExcessArguments()
    .helpOption(false)
    .configureOutput({ writeErr() {} })
    .exitOverride(({ message }) => {
      throw new PlanError([`${where}: ${message.replace(/^error: /, '')}`]);
    })
    .parse(known, { from: 'user' });
}

function readJob(object: Rendered, objects: Rendered[], source: string): RenderedJob | undefined {
  const spec = specOf(object);
  const pod = spec?.template?.spec;
  const container = pod?.containers?.find(
    ({ name, env }) => name === 'chartsweep' || env?.some((it) => it.name === PLAN),
  );
  // A Job of no completions only erases an earlier one.
  if (!pod || !container || spec.completions === 0) return undefined;
  const where = `${source}: ${object.kind} ${object.metadata.name}`;
  const parsed = parseArguments((container.args ?? []).map(String), where);
  const [command, path] = parsed.args.filter((it) => it === '-' || !it.startsWith('-'));
  if (command !== 'run' && command !== 'watch') return undefined;
  const flags = parsed.opts<PlanFlags>();
  const event = command === 'watch' ? 'failure' : flags.event;
  const planText = planTextOf(objects, pod, container, path);
  if (planText === undefined)
    throw new PlanError([`${where}: its plan is neither in ${PLAN} nor in a ConfigMap of the same file`]);
  return {
    object,
    plan: parsePlan(Buffer.from(planText), `${where}: plan`, { needsEvents: Boolean(event) }),
    planText,
    startsOn: startsOf(object, event),
    flags: { ...flags, event },
    onEvents: Boolean(event) && object.kind !== 'CronJob',
    release: flags.release,
    namespace: flags.namespace ?? object.metadata.namespace,
    fileAt: (file) => mountedFile(objects, pod, container, file),
  };
}

export const placeOf = ({ line, source }: Document, file: string): string =>
  `${file}:${line}${source ? ` (${source})` : ''}`;

function findJobs(documents: Document[], source: string): RenderedJob[] {
  const objects = documents.flatMap((it) => it.objects);
  const jobs = documents.flatMap((document) => {
    if (document.unread && document.text.includes(PLAN))
      throw new UsageError(`${placeOf(document, source)}: a chartsweep Job cannot be read: ${document.unread}.`);
    try {
      return document.objects.flatMap((object) => readJob(object, objects, source) ?? []);
    } catch (error) {
      if (!(error instanceof TypeError)) throw error;
      // The forecast lets the server judge a Job that has no plan.
      if (!document.text.includes(PLAN)) return [];
      throw new UsageError(`${placeOf(document, source)}: its pod is not as Kubernetes defines one.`);
    }
  });
  if (objects.length === 0 && documents.length > 0)
    throw new UsageError(`${source} is not the output of "helm template". For a plan, use "run --dry-run".`);
  // An install has both a watcher and Argo CD's Job for the same steps.
  const isWatched = ({ object, flags, planText }: RenderedJob): boolean =>
    object.kind === 'Job' &&
    flags.event === 'failure' &&
    jobs.some((it) => it.object.kind === 'ReplicaSet' && it.planText === planText);
  return jobs.filter((job) => !isWatched(job));
}

export interface Input {
  source: string;
  text: string;
  documents: Document[];
  jobs: RenderedJob[];
  warnings: string[];
}

/** Helm's headings, or the comments of a chart with no object. An empty line may as well be the echo of a failed render. */
const RENDERS_NOTHING = /\nMANIFEST:\n|\n# Source: .*\s+#.*\n/;

/** Throws if the file has a Job with a bad plan. `isWhole` says that Helm is known to have succeeded. */
export function readHelmsOutput(bytes: Uint8Array, source: string, { needsJob = true, isWhole = false } = {}): Input {
  if (bytes.length > MAX_RENDERED_BYTES) throw new UsageError(`${source} is larger than the limit of 16 MiB.`);
  const text = decodeText(bytes);
  const documents = readRendered(text);
  if (documents.length === 0 && !isWhole && !RENDERS_NOTHING.test(text)) {
    const hint = 'If the chart renders nothing, use "helm chartsweep preview RELEASE CHART".';
    throw new UsageError(`${source} is empty. Did "helm template" fail?`, { hint: needsJob ? undefined : hint });
  }
  const jobs = findJobs(documents, source);
  if (needsJob && jobs.length === 0) {
    const hint = "Check that the chart's values have steps, and leave out --no-hooks and --show-only.";
    throw new UsageError(`${source} has no chartsweep Job.`, { hint });
  }
  const warnings = documents.flatMap((it) =>
    it.unread ? `${placeOf(it, source)}: this document is left out, since ${it.unread}.` : [],
  );
  return { source, text, documents, jobs, warnings };
}
