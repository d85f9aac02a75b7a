// Which backups expire, and when. This only edits the history; `erasing.ts` removes their content afterwards.

import { SLOTS_PER_RUN } from '../state/backups.ts';
import { type History, hasBackup, RUNS_KEPT, type RunEntry } from '../state/history.ts';

const KEPT_MS = 30 * 24 * 60 * 60 * 1000;

type Enough = (runs: RunEntry[]) => boolean;

/** A backup of less worth expires first. An unfinished run may have deleted anything that it saved. */
const worthOf = ({ needless, editsOnly }: RunEntry): number => (needless ? 0 : editsOnly ? 1 : 2);

const expired = (entry: RunEntry): RunEntry => ({ ...entry, shares: undefined, slots: undefined, expired: true });

/** Recent runs that have not finished. They may be about to delete what they have saved. */
const mayBeRunning = (runs: RunEntry[]): string[] =>
  runs.slice(-RUNS_KEPT).flatMap(({ run, status }) => (status === 'unfinished' ? run : []));

/**
 * Lets backups expire, by their worth and then the oldest first, until there is `enough` room. A small one may have gone
 * for nothing before a large one did, so those of the last worth are then taken back where they still fit.
 */
function expire(runs: RunEntry[], mayGo: (entry: RunEntry) => boolean, enough: Enough): RunEntry[] {
  const gone = new Set<RunEntry>();
  const isEnough = (): boolean => enough(runs.filter((it) => !gone.has(it)));
  for (const old of runs.filter((it) => it.shares?.length && mayGo(it)).sort((a, b) => worthOf(a) - worthOf(b))) {
    if (isEnough()) break;
    gone.add(old);
  }
  const [last, ...earlier] = [...gone].reverse();
  if (!last) return runs;
  for (const old of earlier.filter((it) => worthOf(it) === worthOf(last))) {
    gone.delete(old);
    if (!isEnough()) gone.add(old);
  }
  return runs.map((it) => (gone.has(it) ? expired(it) : it));
}

/** The last resort of a run that has to save, when the slots that normally stay free are taken. */
export function expireForRoom(runs: RunEntry[], own: string, enough: Enough): RunEntry[] {
  if (enough(runs)) return runs;
  const spared = [own, ...mayBeRunning(runs)];
  const gently = expire(runs, ({ run }) => !spared.includes(run), enough);
  return expire(gently, ({ run }) => run !== own, enough);
}

/** The runs once `own` has finished. It pushes out nothing unless it has a backup, and nothing of more worth. */
export function afterExpiry(runs: RunEntry[], own: string, now: number): RunEntry[] {
  const entry = runs.find(({ run }) => run === own);
  if (!entry || !hasBackup(entry)) return runs;
  const isOld = (it: RunEntry): boolean => it !== entry && hasBackup(it) && now - Date.parse(it.startedAt) > KEPT_MS;
  const running = mayBeRunning(runs);
  const slotsKept = (rest: RunEntry[]): number[] =>
    rest.flatMap(({ run, shares = [] }) => (running.includes(run) ? [] : shares.map(({ slot }) => slot)));
  return expire(
    runs.map((it) => (isOld(it) ? expired(it) : it)),
    (it) => it !== entry && !running.includes(it.run) && worthOf(it) <= worthOf(entry),
    (rest) => new Set(slotsKept(rest)).size <= SLOTS_PER_RUN,
  );
}

/** Replaces the history's runs, and notes each slot in which one of them has lost its share. */
export function noteErasable(index: History['content'], runs: RunEntry[]): History['content'] {
  const sharesIn = (list: RunEntry[]): [string, number][] =>
    list.flatMap(({ run, shares = [] }) => shares.map(({ slot }): [string, number] => [`${run}/${slot}`, slot]));
  const kept = new Map(sharesIn(runs));
  const lost = sharesIn(index.runs).flatMap(([key, slot]) => (kept.has(key) ? [] : slot));
  return { ...index, runs, toErase: [...new Set([...(index.toErase ?? []), ...lost])] };
}
