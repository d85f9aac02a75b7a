// The index of a namespace's runs. It holds their reports, and says where their backups are.

import * as v from 'valibot';
import type { Rule } from '../kube/access.ts';
import type { Reader } from '../kube/client.ts';
import { Failure, Refusal } from '../util/errors.ts';
import { type Format, load, pack, type Stored, storeRule, unpack, unreadableState } from './store.ts';

/** The room that a run has in one slot, in characters. */
const shareSchema = v.object({ slot: v.number(), size: v.number() });

const entrySchema = v.object({
  run: v.string(),
  plan: v.string(),
  event: v.optional(v.string()),
  startedAt: v.string(),
  /** `unfinished` until the run stores its report, and for good if it is killed. */
  status: v.string(),
  summary: v.optional(v.string()),
  /** Where its backup is, in the order of its parts. */
  shares: v.optional(v.array(shareSchema)),
  /** The numbers of the ConfigMaps that hold its backup, if that is of version 1. */
  slots: v.optional(v.array(v.number())),
  /** Its backup has expired. Version 1 also set this on a backup that shared its ConfigMap, and kept its `slots`. */
  expired: v.optional(v.boolean()),
  /** Its backup has only what `undo` leaves to a controller, so it is the first to expire. */
  needless: v.optional(v.boolean()),
  /** It deleted nothing that `undo` would bring back, so its backup expires before those of deletions. */
  editsOnly: v.optional(v.boolean()),
  /** Where it took holds. `ledger` names the hold store, and is left out for that of replica counts. */
  holds: v.array(
    v.object({
      namespace: v.string(),
      ledger: v.optional(v.string()),
      kubeconfig: v.optional(v.string()),
      /** The holders that may still have holds there. */
      holders: v.optional(v.array(v.object({ holder: v.string(), copy: v.optional(v.string()) }))),
    }),
  ),
  /** JSON, gzipped, in base64. */
  report: v.optional(v.string()),
});

const historySchema = v.object({
  /** Oldest first. */
  runs: v.array(entrySchema),
  /** The slots that may still hold a backup that no run has any more. */
  toErase: v.optional(v.array(v.number())),
  /** The numbers of the ConfigMaps of version 1's backups that may still exist. Without it, any may. */
  configMaps: v.optional(v.array(v.number())),
});

export type Share = v.InferOutput<typeof shareSchema>;
export type RunEntry = v.InferOutput<typeof entrySchema>;
export type HistoryContent = v.InferOutput<typeof historySchema>;
export type History = Stored<HistoryContent>;

export const HISTORY_NAME = 'chartsweep-history';

export const RUNS_KEPT = 20;
const REPORT_BYTES_KEPT = 900_000;

export const HISTORY: Format<HistoryContent> = {
  kind: 'History',
  medium: 'ConfigMap',
  version: 2,
  oldestVersion: 1,
  schema: historySchema,
  empty: { runs: [], configMaps: [] },
};

export const historyRule = (namespace: string): Rule => storeRule(namespace, [HISTORY_NAME]);

export const loadHistory = (reader: Reader, namespace: string): Promise<History> =>
  load(reader, HISTORY, namespace, HISTORY_NAME);

export function findRun({ namespace, content: { runs } }: History, run: string): RunEntry {
  const entry = runs.find((it) => it.run === run);
  if (entry) return entry;
  throw new Failure(
    'unknown-run',
    `Namespace ${namespace} has no stored run "${run}". "chartsweep history" lists those that it has.`,
  );
}

export function packReport(report: object): string {
  const packed = pack(JSON.stringify(report)).toString('base64');
  if (packed.length > REPORT_BYTES_KEPT) throw new Refusal('too-large', 'It is larger than a ConfigMap.');
  return packed;
}

export function unpackReport(history: History, { run, report }: RunEntry): unknown {
  if (report === undefined) return undefined;
  try {
    const unpacked = JSON.parse(unpack(Buffer.from(report, 'base64')));
    if (unpacked.steps.every(({ objects }: { objects: unknown }) => Array.isArray(objects))) return unpacked;
  } catch {
    // Damaged JSON gets the same error as a wrong shape.
  }
  throw unreadableState(history, `the report of run ${run} is damaged`);
}

export const hasBackup = ({ shares = [], slots = [] }: RunEntry): boolean => shares.length + slots.length > 0;

export const isExpired = (entry: RunEntry): boolean => Boolean(entry.expired) && !hasBackup(entry);

export const sharesOf = (runs: RunEntry[], run: string): Share[] => runs.find((it) => it.run === run)?.shares ?? [];

/** Edits a run's entry, adding `blank` first if the run has none yet. */
export function withEntry(runs: RunEntry[], blank: RunEntry, edit: (entry: RunEntry) => RunEntry): RunEntry[] {
  const all = runs.some(({ run }) => run === blank.run) ? runs : [...runs, blank];
  return all.map((entry) => (entry.run === blank.run ? edit(entry) : entry));
}

/** Bounds the history. A run with a backup stays, and a run that took holds is pushed out only by later such runs. */
export function trimmed(runs: RunEntry[]): RunEntry[] {
  let [holding, reportBytes] = [0, 0];
  return runs
    .toReversed()
    .filter((entry, age) => (entry.holds.length > 0 && ++holding <= RUNS_KEPT) || age < RUNS_KEPT || hasBackup(entry))
    .map((entry) => {
      const bytes = reportBytes + (entry.report?.length ?? 0);
      if (bytes > REPORT_BYTES_KEPT) return { ...entry, report: undefined };
      reportBytes = bytes;
      return entry;
    })
    .reverse();
}
