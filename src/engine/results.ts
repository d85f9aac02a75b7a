// Collects what happens to each object in a step, and turns it into the step's report.

import { resultOf } from '../change/builders.ts';
import type { Change, Finding, PendingResource } from '../change/change.ts';
import { isChange, type ObjectResult, type StepReport } from '../change/report.ts';
import { describe, idOf, type Ref } from '../kube/objects.ts';
import { hasStatus } from '../kube/status.ts';
import { Failure, messageOf, Refusal } from '../util/errors.ts';
import type { Reason } from '../util/reasons.ts';
import { listSome } from '../util/text.ts';
import type { Task } from './task.ts';

export interface Trouble {
  status: 'failed' | 'refused';
  reason: Reason;
  message: string;
}

export function troubleOf(error: unknown): Trouble {
  const message = messageOf(error);
  if (error instanceof Refusal) return { status: 'refused', reason: error.reason, message };
  if (error instanceof Failure) return { status: 'failed', reason: error.reason, message };
  if (hasStatus(error, 403)) return { status: 'refused', reason: 'forbidden', message };
  return { status: 'failed', reason: hasStatus(error, 401) ? 'unauthorized' : 'error', message };
}

export const nameEach = (items: (Ref & { message: string })[]): string =>
  listSome(
    items.map((item) => `${describe(item)}: ${item.message}`),
    5,
    '; ',
  );

export function failedResult({ group, kind, namespace, name, reason, message }: PendingResource): ObjectResult {
  return { group, kind, namespace, name, outcome: 'failed', reason, message };
}

export interface Results {
  add(results: Iterable<Finding>): void;
  /** Adds a change that has been made. */
  record(change: Change): void;
  warn(warnings?: string[]): void;
  report(trouble?: Trouble): StepReport;
}

const isBad = ({ outcome }: ObjectResult): boolean => outcome === 'failed' || outcome === 'refused';

function surprises(findings: Finding[]): string[] {
  const left = findings.filter(({ surprising }) => surprising);
  return left.length ? [`Left alone: ${listSome(left.map((it) => `${describe(it)} (${it.reason})`))}.`] : [];
}

const MOST_WARNINGS = 50;

function fewOf(warnings: string[]): string[] {
  const rest = warnings.length - MOST_WARNINGS;
  return rest > 0
    ? [...warnings.slice(0, MOST_WARNINGS), `There are ${rest} more. Each object's message has its facts.`]
    : warnings;
}

export function createResults({ name, action }: Pick<Task, 'name' | 'action'>): Results {
  const byObject = new Map<string, Finding>();
  const warnings = new Set<string>();
  const collected: Results = {
    record(change) {
      collected.add([resultOf(change, change.outcome, change.reason, change.message)]);
      if (change.warning) warnings.add(change.warning);
    },
    add(results) {
      for (const result of results) {
        // A later look finds a deleted object absent and a scaled one unchanged; what we did still stands.
        const earlier = byObject.get(idOf(result));
        if (!earlier || !isChange(earlier) || isChange(result) || isBad(result)) byObject.set(idOf(result), result);
      }
    },
    warn(more = []) {
      for (const warning of more) warnings.add(warning);
    },
    report(given) {
      const objects = [...byObject.values()].map(({ surprising: _, ...result }) => result);
      const bad = objects.filter(isBad);
      const worst = bad.find(({ outcome }) => outcome === 'failed') ?? bad[0];
      const trouble =
        given ??
        (worst && { status: worst.outcome as Trouble['status'], reason: worst.reason, message: nameEach(bad) });
      const all = [...fewOf([...warnings]), ...surprises([...byObject.values()])];
      return { name, action, status: 'succeeded', ...trouble, ...(all.length > 0 && { warnings: all }), objects };
    },
  };
  return collected;
}

export function passedOver(
  { name, action }: Task,
  status: 'skipped' | 'not-run',
  reason: Reason,
  message: string,
): StepReport {
  return { name, action, status, reason, message, objects: [] };
}
