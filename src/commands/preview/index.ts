// A preview: what chartsweep's Jobs would do, and whether Helm's own work would pass after them.
import { type RunStatus, statusOf } from '../../change/report.ts';
import type { Runtime } from '../../engine/session.ts';
import type { Release } from '../../helm/marks.ts';
import { isUnderWay } from '../../helm/store.ts';
import { type Forecast, forecast } from '../../upgrade/forecast.ts';
import { findStanding, type Standing } from '../../upgrade/release.ts';
import { Failure } from '../../util/errors.ts';
import { missingNamespaces, neverRestored } from './advice.ts';
import { type ForeseenRun, foreseeJobs } from './hooks.ts';
import { hasHeadings, storageIn, unreadIn } from './input.ts';
import type { Input, RenderedJob } from './jobs.ts';
import type { PreviewFlags } from './options.ts';

/** It has a forecast's fields unless only the hooks were previewed. */
export interface Preview extends Partial<Forecast> {
  status: RunStatus;
  release?: string;
  namespace: string;
  operation: 'install' | 'upgrade';
  revision?: number;
  warnings: string[];
  runs: ForeseenRun[];
}

export interface Question {
  input: Input;
  release: Partial<Release> & { namespace: string };
  flags: PreviewFlags;
  /** Helm's own work is to be judged too. */
  wantsForecast: boolean;
}

/** The runs that decide the status. An uninstall that would be blocked is no reason to hold back an upgrade. */
export const decisiveIn = (
  { runs, operation }: Pick<Preview, 'runs' | 'operation'>,
  { event }: PreviewFlags,
): ForeseenRun[] => runs.filter((run) => run.operation === (event ? runs[0]?.operation : operation));

/** Only an install renders a Job for a failure, or gives an upgrade's hook the install's event. */
const isForInstall = ({ object, flags: { event }, startsOn }: RenderedJob): boolean =>
  (object.kind === 'Job' && event === 'failure') || Boolean(event?.endsWith('-install') && startsOn.length > 1);

function warningsAbout({ input, flags, wantsForecast }: Question, operation: string, standing?: Standing): string[] {
  const { storage, isInstalled, application, newest } = standing ?? {};
  return [
    storage?.release === 'release-name' &&
      !isInstalled &&
      '"release-name" is what Helm makes up. Give "helm template" the name of your release.',
    operation === 'upgrade' &&
      !application &&
      input.jobs.some(isForInstall) &&
      'This is an upgrade, but the chart was rendered for an install. Give "helm template" --is-upgrade.',
    !wantsForecast &&
      newest &&
      isUnderWay(newest) &&
      `Revision ${newest.number} is ${newest.status}, and Helm may refuse to upgrade it.`,
    wantsForecast &&
      application &&
      `Argo CD's Application ${application} deploys it, and Argo CD's own apply is not forecast.`,
    !standing &&
      !flags.hooksOnly &&
      input.documents.some(({ source }) => source) &&
      "The input does not name its release, so Helm's own work is not forecast. Give --release.",
  ]
    .filter((it) => typeof it === 'string')
    .filter(Boolean);
}

/** A step that needs a dry run is then left out, as one is that may not read. */
function onlyReading(runtime: Runtime): Runtime {
  const dryRun = (): Promise<never> =>
    Promise.reject(new Failure('unreadable', 'It needs dry runs, and --hooks-only sends none.'));
  return { ...runtime, server: () => ({ client: (signal) => ({ ...runtime.server().client(signal), dryRun }) }) };
}

export async function previewOf(question: Question, runtime: Runtime): Promise<Preview> {
  const { input, flags, wantsForecast } = question;
  const { documents, jobs } = input;
  const { name, namespace } = question.release;
  const reader = runtime.server().client(runtime.stop);
  // With no cluster at all, every step would be left out and the preview would pass.
  await reader.request({ method: 'GET', path: '/api', what: 'reach the API server' });
  const release = name ? { name, namespace } : undefined;
  const search = { documents, trustsRecords: wantsForecast, knowsArgoCd: jobs.length > 0 };
  const standing = release && (await findStanding(reader, release, storageIn(input, release, flags), search));
  const helms = standing?.application ? undefined : standing;
  const isUpgrade = flags.event?.endsWith('-upgrade') || (standing?.isInstalled && !flags.event?.endsWith('-install'));
  const operation = isUpgrade ? 'upgrade' : 'install';
  // Helm 4 installs server-side unless it is told not to.
  const byDefault = isUpgrade ? undefined : flags.helmVersion === 4 || undefined;
  const serverSide =
    typeof flags.serverSide === 'boolean' ? flags.serverSide : flags.helmVersion === 3 ? false : byDefault;

  const scene = {
    input,
    namespace,
    release,
    standing,
    operation,
    serverSide,
    hasHooks: flags.hooks !== false,
  } as const;
  const foreseen =
    jobs.length > 0
      ? await foreseeJobs(scene, flags.hooksOnly ? onlyReading(runtime) : runtime)
      : { runs: [], steps: new Map() };
  const runs = foreseen.runs.filter(({ event }) => !flags.event || event === flags.event);
  const subject = { documents, hasRevision: Boolean(flags.recordBytes) || hasHeadings(input), steps: foreseen.steps };
  const own =
    wantsForecast && release && helms
      ? await forecast(reader, { ...subject, release, standing: helms }, { ...flags, serverSide })
      : undefined;
  const unread = unreadIn(input);
  const isUnexplained = flags.helmError && own?.blockers.length === 0 && unread.blockers.length === 0;
  const ofHelm = {
    group: '',
    kind: 'Release',
    namespace,
    name: name ?? '',
    message: `Helm's dry run failed: ${flags.helmError}`,
  };
  const judged = own && {
    ...own,
    blockers: [...unread.blockers, ...own.blockers],
    unchecked: [...unread.unchecked, ...own.unchecked, ...(isUnexplained ? [ofHelm] : [])],
  };

  const ofJobs = statusOf(decisiveIn({ runs, operation }, flags).flatMap(({ steps }) => steps));
  const isInDoubt = ofJobs === 'succeeded' && judged?.unchecked.length;
  return {
    status: judged?.blockers.length ? 'refused' : isInDoubt ? 'failed' : ofJobs,
    release: name,
    namespace,
    operation,
    // Without the records, the number is only a guess.
    revision: helms && (helms.base || !helms.isInstalled) ? helms.storage.revision : undefined,
    ...judged,
    warnings: [
      ...(judged ? judged.warnings : input.warnings),
      ...warningsAbout(question, operation, standing),
      ...(standing?.warnings ?? []),
      ...neverRestored(jobs),
      ...(await missingNamespaces(
        reader,
        documents.flatMap(({ objects }) => objects),
        namespace,
      )),
    ],
    runs,
  };
}
