// Stored state is input. A run made from it does only what the `edit` role could do where that state is stored, unless
// a person has seen the rest and confirmed it.

import { inOrder, refOfTarget } from '../../change/builders.ts';
import type { Change, Context, Decision } from '../../change/change.ts';
import type { ObjectResult, Report } from '../../change/report.ts';
import { performRun } from '../../engine/run.ts';
import type { Runtime } from '../../engine/session.ts';
import type { RunSpec, Task } from '../../engine/task.ts';
import type { Reader } from '../../kube/client.ts';
import { concurrently } from '../../kube/concurrently.ts';
import { beyondEditRole, type Writing } from '../../kube/edit-role.ts';
import { describe } from '../../kube/objects.ts';
import { Refusal } from '../../util/errors.ts';
import { hashOf, hashOfHold, type Instruction, instructionOfHold, type Source } from './instructions.ts';

/** A run that is made from stored state. */
export interface StoredRun {
  spec: RunSpec;
  instructions: Instruction[];
  /** Where the state that has led to a change is stored. */
  sourceOf(change: Change, task: Task): Source;
}

/** An instruction that the `edit` role could not carry out, and why not. */
export type Exceeding = Instruction & { reason: string };

export interface Review {
  /** Of a dry run. */
  report: Report;
  digest: string;
  /** The changes that need confirmation. */
  unconfirmed: ObjectResult[];
  /** What a person has to see. Empty if no change needs confirmation. */
  exceeding: Exceeding[];
  changesAnything: boolean;
}

const OTHER_SERVER = 'it is on another API server';

async function whyExceeding(reader: Reader, { kubeconfig, home, writes }: Instruction): Promise<string | undefined> {
  if (kubeconfig !== undefined) return OTHER_SERVER;
  for (const { resource, ...rest } of writes) {
    // The run itself reports a type that cannot be looked up.
    const type = await reader.type(resource).catch(() => undefined);
    if (!type) return `the edit role is not known to cover ${resource}`;
    const reason = await beyondEditRole(reader, home, { ...rest, type });
    if (reason) return resource === writes[0]?.resource ? reason : `it also changes ${resource}, and ${reason}`;
  }
  return undefined;
}

function writingsOf({ type, object, write }: Change): Writing[] {
  const target = { type, namespace: object.metadata.namespace };
  const scale: Writing = { ...target, subresource: 'scale' };
  if (!write) return [];
  if (write.verb === 'create') return [{ ...target, verb: 'create' }, target, ...(write.replicas ? [scale] : [])];
  return [write.verb === 'scale' ? scale : { ...target, verb: write.verb === 'delete' ? 'delete' : 'patch' }];
}

/** Judges the requests that a change will really send, whatever its stored record says. */
async function whyChangeExceeds(reader: Reader, change: Change, source: Source): Promise<string | undefined> {
  if (source.kubeconfig !== undefined) return OTHER_SERVER;
  if (change.hold && change.hold.store.namespace !== source.home) return `it is outside namespace ${source.home}`;
  for (const writing of inOrder(change).flatMap(writingsOf)) {
    const reason = await beyondEditRole(reader, source.home, writing);
    if (reason) return reason;
  }
  return undefined;
}

/** The run, with every change of every decision passed to `see` before the engine gets it. */
function watched(
  { spec, sourceOf }: StoredRun,
  reader: Reader,
  see: (change: Change, source: Source, reason: string | undefined) => void,
): RunSpec {
  async function decide(task: Task, context: Context): Promise<Decision> {
    const decision = await task.decide(context);
    for (const change of decision.changes ?? []) {
      const source = sourceOf(change, task);
      see(change, source, await whyChangeExceeds(reader, change, source));
    }
    return decision;
  }
  return { ...spec, tasks: spec.tasks.map((task) => ({ ...task, decide: (context) => decide(task, context) })) };
}

async function exceedingAmong(reader: Reader, instructions: Instruction[]): Promise<Exceeding[]> {
  const reasons = await concurrently(instructions, (it) => whyExceeding(reader, it));
  return instructions.flatMap((it, index) => (reasons[index] ? { ...it, reason: reasons[index] } : []));
}

/** False if the stored records alone show that no confirmation will be needed. */
export async function mayExceed({ instructions }: StoredRun, { server, stop }: Runtime): Promise<boolean> {
  // Only a preflight finds the shared servers' own holds.
  if (instructions.some(({ servers }) => servers?.length)) return true;
  return (await exceedingAmong(server().client(stop), instructions)).length > 0;
}

/** Makes a dry run, and finds what in it needs confirmation. */
export async function review(stored: StoredRun, runtime: Runtime): Promise<Review> {
  const reader = runtime.server().client(runtime.stop);
  const hashes = new Set(stored.instructions.map(({ hash }) => hash));
  const exceeding = new Map((await exceedingAmong(reader, stored.instructions)).map((it) => [it.hash, it]));
  const unconfirmed: ObjectResult[] = [];
  let changesAnything = false;
  const spec = watched(stored, reader, (change, source, reason) => {
    changesAnything = true;
    const held = change.hold && instructionOfHold(change.hold.store, change.hold.hold, source);
    if (held && (reason || change.write)) hashes.add(held.hash);
    if (!reason) return;
    if (held && !exceeding.has(held.hash)) exceeding.set(held.hash, { ...held, reason });
    unconfirmed.push({ ...refOfTarget(change), outcome: 'refused', reason: 'unconfirmed', message: reason });
  });
  const report = await performRun(spec, { ...runtime, dryRun: true });
  const digest = hashOf([...hashes].sort());
  return { report, digest, unconfirmed, changesAnything, exceeding: unconfirmed.length ? [...exceeding.values()] : [] };
}

/**
 * The run, refusing whatever goes beyond the `edit` role and is not among `confirmed`. A backup has been read once and
 * for all, but holds are read again at each decision, and may have been changed since the review.
 */
export function confined(stored: StoredRun, { server, stop }: Runtime, confirmed: Exceeding[]): RunSpec {
  const hashes = new Set(confirmed.map(({ hash }) => hash));
  return watched(stored, server().client(stop), (change, _, reason) => {
    const { hold } = change;
    if (!reason || (hold ? hashes.has(hashOfHold(hold.store, hold.hold)) : hashes.size > 0)) return;
    const changed = `${describe(refOfTarget(change))} is no longer as it was when the run began`;
    throw new Refusal('unconfirmed', `${changed}, and needs confirmation: ${reason}.`, {
      hint: 'Run the command again.',
    });
  });
}
