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

export function nameEach(items: (Ref & { message: string })[]): string {
  const named = items.map((item) => `${describe(item)}: ${item.message}`);
  return listSome(named, 5, '; ');
}

export function failedResult({ group, kind, namespace, name, reason, message }: PendingResource): ObjectResult {
  return { group, kind, namespace, name, outcome: 'failed', reason, message };
}

export type Results = ReturnType<typeof createResults>;

const isBad = ({ outcome }: ObjectResult): boolean => outcome === 'failed' || outcome === 'refused';

function troubleAmong(objects: ObjectResult[]): Trouble | undefined {
  const bad = objects.filter(isBad);
  const worst = bad.find(({ outcome }) => outcome === 'failed') ?? bad[0];
  return worst && { status: worst.outcome as Trouble['status'], reason: worst.reason, message: nameEach(bad) };
}

export const LEFT_ALONE = 'Left alone:';

function surprises(findings: Finding[]): string[] {
  const left = findings.filter(({ surprising }) => surprising);
  return left.length ? [`${LEFT_ALONE} ${listSome(left.map((it) => `${describe(it)} (${it.reason})`))}.`] : [];
}

const MOST_WARNINGS = 50;

function fewOf(warnings: string[]): string[] {
  const rest = warnings.length - MOST_WARNINGS;
  if (rest <= 0) return warnings;
  return [...warnings.slice(0, MOST_WARNINGS), `There are ${rest} more. Each object's message has its facts.`];
}

export function createResults({ name, action }: Pick<Task, 'name' | 'action'>) {
  const byObject = new Map<string, Finding>();
  const warnings = new Set<string>();

  function add(results: Finding[]): void {
    for (const result of results) {
      // A later look finds a deleted object absent and a scaled one unchanged; what we did still stands.
      const earlier = byObject.get(idOf(result));
      if (!earlier || !isChange(earlier) || isChange(result) || isBad(result)) byObject.set(idOf(result), result);
    }
  }

  function warn(more: string[] = []): void {
    for (const warning of more) warnings.add(warning);
  }

  /** Adds a change that has been made. */
  function record(change: Change): void {
    add([resultOf(change, change.outcome, change.reason, change.message)]);
    if (change.warning) warnings.add(change.warning);
  }

  function report(given?: Trouble): StepReport {
    const objects = [...byObject.values()].map(({ surprising: _, ...result }) => result);
    const all = [...fewOf([...warnings]), ...surprises([...byObject.values()])];
    const trouble = given ?? troubleAmong(objects);
    return { name, action, status: 'succeeded', ...trouble, ...(all.length > 0 && { warnings: all }), objects };
  }

  return { add, warn, record, report };
}

/** The report of a step that was not performed. */
export function passedOver(task: Task, status: 'skipped' | 'not-run', reason: Reason, message: string): StepReport {
  return { name: task.name, action: task.action, status, reason, message, objects: [] };
}
