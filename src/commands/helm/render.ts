// Has Helm render the revision that `helm upgrade` would make, in the form that `helm template` prints.
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, relative } from 'node:path';
import { gzipSync } from 'node:zlib';
import type { Storage } from '../../helm/storage.ts';
import { type Revision, releaseStore } from '../../helm/store.ts';
import type { Client } from '../../kube/client.ts';
import { UsageError } from '../../util/errors.ts';
import { redact } from '../../util/redact.ts';
import type { PreviewFlags } from '../preview/options.ts';

/** Runs Helm. `error` is what it said, if it failed. */
export type Helm = (args: string[], env?: Record<string, string>) => Promise<{ output: string; error?: string }>;

export interface Upgrade {
  storage: Storage;
  chart: string;
  /** Helm's flags, each as one word. */
  flags: string[];
  major: 3 | 4;
}

export type Rendering = { text: string } & Pick<PreviewFlags, 'recordBytes' | 'helmError'>;

/** What Helm would store of a release, as far as it is needed here. */
interface Release {
  manifest?: string;
  hooks?: { path: string; manifest: string }[] | null;
  chart: { metadata: { name: string }; files?: { name: string; data?: string | null }[] | null };
}

/** Helm would stop at the first object that fails these two checks. The forecast makes them for all. */
const NO_CHECKS = ['--take-ownership', '--disable-openapi-validation'];
const ONLY_FOR_UPGRADE = /^--(install|history-max|cleanup-on-fail|(reset-then-reuse|reuse|reset)-values)(=|$)/;

/** Of the subcharts' `crds/`, a release has nothing. */
function fromRelease(output: string, { flags }: Upgrade): Rendering {
  // Lines about a chart that Helm has pulled may come first.
  const json = output.slice(output.search(/^\{/m));
  const withCrds = !flags.includes('--skip-crds');
  const { manifest = '', hooks, chart }: Release = JSON.parse(json);
  const crds = (chart.files ?? []).filter(({ name }) => withCrds && /^crds\/.*\.(ya?ml|json)$/i.test(name));
  const document = (path: string, text: string): string => `---\n# Source: ${path}\n${text}\n`;
  const parts = [
    ...crds.map(({ name, data }) =>
      document(`${chart.metadata.name}/${name}`, Buffer.from(data ?? '', 'base64').toString()),
    ),
    `${manifest}\n`,
    ...(hooks ?? []).map((hook) => document(hook.path, hook.manifest)),
  ];
  return { text: parts.join(''), recordBytes: Math.ceil(gzipSync(json, { level: 9 }).length / 3) * 4 };
}

const dryRunOf = ({ storage, chart, flags }: Upgrade): string[] => [
  ...['upgrade', '--dry-run=server', '--output=json', ...NO_CHECKS, ...flags],
  ...['--', storage.release, chart],
];

/** Unlike an install's dry run, it has the subcharts' `crds/`. */
const templateOf = ({ storage, chart, flags, major }: Upgrade): string[] => [
  ...['template', '--dry-run=server', ...(major === 3 ? ['--validate'] : []), ...NO_CHECKS],
  ...(flags.includes('--skip-crds') ? [] : ['--include-crds']),
  ...flags.filter((it) => !ONLY_FOR_UPGRADE.test(it)),
  ...['--', storage.release, chart],
];

/** A sound record that has the values of `base`, and after which Helm would give the true revision number. */
async function standInFor(helm: Helm, { storage, flags }: Upgrade, base: Revision, version: number): Promise<string> {
  const { release: name, namespace } = storage;
  const all = flags.includes('--reuse-values') ? ['--all'] : [];
  const { output, error } = await helm(['get', 'values', name, `--revision=${base.number}`, '-o=json', ...all]);
  if (error) throw new UsageError(`Helm cannot read the release's values: ${error}`);
  const record = { name, namespace, version, info: { status: 'deployed' }, chart: { metadata: { name } } };
  // Helm reads it as YAML, which refuses or folds some of the characters that JSON leaves as they are.
  const escaped = (it: string): string => `\\u${it.charCodeAt(0).toString(16).padStart(4, '0')}`;
  return JSON.stringify({ ...record, config: JSON.parse(output) }).replace(
    /[\x7f-\x9f\u2028\u2029\ufeff-\uffff]/g,
    escaped,
  );
}

/**
 * For an upgrade whose dry run has failed, as it does on a pending release, a removed API or an unknown type. With its records
 * in memory Helm checks no object, and still asks the cluster for `lookup` and `.Capabilities`.
 */
async function despite(helmError: string, helm: Helm, client: Client, upgrade: Upgrade): Promise<Rendering> {
  const { storage, flags } = upgrade;
  const history = await releaseStore(client, storage).history();
  const [newest] = history;
  const base =
    newest?.status === 'uninstalled' ? undefined : (history.find((it) => it.status === 'deployed') ?? newest);
  if (!base && !flags.includes('--install')) {
    const hint = 'Check -n, or add --install to preview its install.';
    throw new UsageError(`Namespace ${storage.namespace} has no release ${storage.release}.`, { hint });
  }
  const record = newest && base ? await standInFor(helm, upgrade, base, newest.number) : '';
  // The values may hold secrets, and only this user can enter the directory.
  const directory = mkdtempSync(join(tmpdir(), 'chartsweep-'));
  try {
    const file = join(directory, 'records.json');
    writeFileSync(file, `[${record}]`);
    // Helm splits the path at a colon, which follows a drive's letter.
    const env = { HELM_DRIVER: 'memory', HELM_MEMORY_DRIVER_DATA: file.includes(':') ? relative('.', file) : file };
    const { output, error } = await helm(base ? dryRunOf(upgrade) : templateOf(upgrade), env);
    if (error) throw new UsageError(`Helm cannot render the chart: ${error}`);
    const rendering = base ? fromRelease(output, upgrade) : { text: output };
    // A real install creates the types in crds/ first, and its dry run does not. The forecast knows which those are.
    const isOfCrds = !base && helmError.includes('no matches for kind');
    return isOfCrds ? rendering : { ...rendering, helmError: redact(helmError) };
  } finally {
    rmSync(directory, { recursive: true });
  }
}

/** Helm's dry run is exact: it has the revision's number, the reused values, `lookup` and the whole record. */
export async function render(helm: Helm, client: Client, upgrade: Upgrade): Promise<Rendering> {
  const { output, error } = await helm(dryRunOf(upgrade));
  if (!error) return fromRelease(output, upgrade);
  if (/^unknown (shorthand )?flag|^invalid argument/.test(error)) throw new UsageError(`helm upgrade: ${error}`);
  return despite(error, helm, client, upgrade);
}
