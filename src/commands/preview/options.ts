import { Option } from 'commander';
import { DRIVERS, type Driver } from '../../helm/storage.ts';
import type { HelmFlags } from '../../upgrade/forecast.ts';
import { EVENTS, type HookEvent } from '../../util/events.ts';
import { parseNamespace, parseReleaseName } from '../../util/names.ts';
import type { Flags } from '../common/host.ts';
import { option } from '../common/options.ts';

export interface PreviewFlags extends Flags, Omit<HelmFlags, 'serverSide'> {
  release?: string;
  event?: HookEvent;
  hooksOnly?: boolean;
  serverSide?: boolean | 'auto';
  storageNamespace?: string;
  storageDriver?: Driver;
  /** From the Helm plugin: why Helm's own dry run failed. Unless a blocker explains that, the verdict is in doubt. */
  helmError?: string;
}

const oneOf =
  (values: Record<string, unknown>) =>
  (text: string): unknown => {
    if (Object.hasOwn(values, text)) return values[text];
    throw new SyntaxError(`Allowed choices are ${Object.keys(values).join(', ')}`);
  };

export const PREVIEW_OPTIONS = [
  option('--release <name>', "the release's name, where the input does not give it", parseReleaseName),
  new Option('--hooks-only', "show only what chartsweep's Jobs would do; it only reads"),
  new Option('--event <event>', 'show only the Jobs of this event, with no forecast').choices(EVENTS),
  option(
    '--server-side <true|false|auto>',
    "whether Helm applies server-side (default: as the release's record says; on an install, false)",
    oneOf({ true: true, false: false, auto: 'auto' }),
  ),
  option(
    '--helm-version <3|4>',
    "Helm's major version (default: 4 under server-side apply, otherwise 3)",
    oneOf({ 3: 3, 4: 4 }),
  ),
  new Option('--take-ownership', 'Helm will get this flag'),
  new Option('--force-conflicts', 'Helm will get this flag'),
  new Option('--force-replace', 'Helm will get this flag, which is --force in Helm 3'),
  new Option('--create-namespace', 'Helm will get this flag'),
  new Option('--no-hooks', 'Helm will get this flag'),
  option('--storage-namespace <name>', "where Helm keeps the release's records", parseNamespace),
  new Option('--storage-driver <driver>', 'how Helm keeps them (default: either)').choices(DRIVERS),
];
