// Has Helm render the revision that `helm upgrade` would make, in the form that `helm template` prints.
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { gzipSync } from 'node:zlib';
import type { Storage } from '../../helm/storage.ts';
import { type Revision, releaseStore } from '../../helm/store.ts';
import type { Client } from '../../kube/client.ts';
import { discoverAll } from '../../kube/short-names.ts';
import { UsageError } from '../../util/errors.ts';
import { redact } from '../../util/redact.ts';
import type { PreviewFlags } from '../preview/options.ts';

/** Runs Helm. `error` is what it said, if it failed. */
export type Helm = (args: string[]) => Promise<{ output: string; error?: string }>;

export interface Upgrade {
  storage: Storage;
  chart: string;
  /** Helm's flags, each as one word. */
  flags: string[];
  major: 3 | 4;
}

export type Rendering = { text: string } & Pick<PreviewFlags, 'recordBytes' | 'helmError' | 'renderWarning'>;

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
function fromRelease(json: string, withCrds: boolean): Rendering {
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

/** The values that an upgrade would carry over from `base`, by Helm's rules. Undefined if it carries none. */
async function reusedValues(helm: Helm, { storage, flags }: Upgrade, base: Revision): Promise<string | undefined> {
  const givesValues = flags.some((it) => /^--(values|set)\b/.test(it));
  const asksToReuse = flags.includes('--reuse-values') || flags.includes('--reset-then-reuse-values');
  if (flags.includes('--reset-values') || (givesValues && !asksToReuse)) return undefined;
  const all = flags.includes('--reuse-values') ? ['--all'] : [];
  const { output, error } = await helm([
    'get',
    'values',
    storage.release,
    `--revision=${base.number}`,
    '-o=json',
    ...all,
  ]);
  if (error) throw new UsageError(`Helm cannot read the release's values: ${error}`);
  return output;
}

/** With no server to ask, Helm has to be told what the cluster serves. */
async function capabilitiesOf(client: Client): Promise<string[]> {
  const { gitVersion } = await client.request<{ gitVersion: string }>({
    method: 'GET',
    path: '/version',
    what: 'get the version',
  });
  const served = (await discoverAll(client)).flatMap(({ group, version, responseKind }) => {
    const apiVersion = group ? `${group}/${version}` : version;
    return [apiVersion, `${apiVersion}/${responseKind?.kind}`];
  });
  return [`--kube-version=${gitVersion}`, ...[...new Set(served)].map((it) => `--api-versions=${it}`)];
}

/** `helm template` does not mind the state of the release. Without validation, it does not mind an unknown type either. */
async function template(helm: Helm, client: Client, major: 3 | 4, args: string[]): Promise<Rendering> {
  const validated = await helm(['template', '--dry-run=server', ...(major === 3 ? ['--validate'] : []), ...args]);
  if (!validated.error) return { text: validated.output };
  // Helm 4 cannot look objects up without validating.
  const dryRun = major === 3 ? '--dry-run=server' : '--dry-run=client';
  const { output: text, error } = await helm(['template', dryRun, ...(await capabilitiesOf(client)), ...args]);
  if (error) throw new UsageError(`Helm cannot render the chart: ${validated.error}`);
  const renderWarning = 'Helm 4 rejects one of the objects, so the chart was rendered with "lookup" finding nothing.';
  return major === 3 ? { text } : { text, renderWarning };
}

/** For an upgrade whose dry run has failed, as it does on a pending release, a removed API or an unknown type. */
async function despite(helmError: string, helm: Helm, client: Client, upgrade: Upgrade): Promise<Rendering> {
  const { storage, chart, flags, major } = upgrade;
  const history = await releaseStore(client, storage).history();
  const [newest] = history;
  const base =
    newest?.status === 'uninstalled' ? undefined : (history.find((it) => it.status === 'deployed') ?? newest);
  if (!base && !flags.includes('--install')) {
    const hint = 'Check -n, or add --install to preview its install.';
    throw new UsageError(`Namespace ${storage.namespace} has no release ${storage.release}.`, { hint });
  }
  const values = base && (await reusedValues(helm, upgrade, base));
  // The values may hold secrets, and only this user can enter the directory.
  const directory = mkdtempSync(join(tmpdir(), 'chartsweep-'));
  try {
    writeFileSync(join(directory, 'values.json'), values ?? '{}');
    const rendering = await template(helm, client, major, [
      ...NO_CHECKS,
      ...(base ? ['--is-upgrade'] : []),
      ...(flags.includes('--skip-crds') ? [] : ['--include-crds']),
      `--values=${join(directory, 'values.json')}`,
      ...flags.filter((it) => !ONLY_FOR_UPGRADE.test(it)),
      ...['--', storage.release, chart],
    ]);
    // A real install creates the types in crds/ first, and its dry run does not. The forecast knows which those are.
    const isOfCrds = !base && helmError.includes('no matches for kind');
    return isOfCrds ? rendering : { ...rendering, helmError: redact(helmError) };
  } finally {
    rmSync(directory, { recursive: true });
  }
}

/** Helm's dry run is exact: it has the revision's number, the reused values, `lookup` and the whole record. */
export async function render(helm: Helm, client: Client, upgrade: Upgrade): Promise<Rendering> {
  const { storage, chart, flags } = upgrade;
  const dryRun = ['upgrade', '--dry-run=server', '--output=json', ...NO_CHECKS, ...flags, '--', storage.release, chart];
  const { output, error } = await helm(dryRun);
  // Lines about a chart that Helm has pulled may come first.
  if (!error) return fromRelease(output.slice(output.search(/^\{/m)), !flags.includes('--skip-crds'));
  if (/^unknown (shorthand )?flag|^invalid argument/.test(error)) throw new UsageError(`helm upgrade: ${error}`);
  return despite(error, helm, client, upgrade);
}
