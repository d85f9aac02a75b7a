import { createReadStream } from 'node:fs';
import { addAbortSignal, type Readable } from 'node:stream';
import { MAX_PLAN_BYTES, type Plan, parsePlan, parsePlanOn } from '../../plan/plan.ts';
import type { ClientFor } from '../../plan/short-names.ts';
import { codeOf, messageOf, UsageError } from '../../util/errors.ts';
import type { Host } from './host.ts';

const CAUSES: Record<string, string> = {
  ENOENT: 'no such file',
  EISDIR: 'it is a directory',
  EACCES: 'permission denied',
};

/** Reads no further than it takes to see that the input is too large. */
async function readSome(stream: Readable, source: string, limit: number): Promise<Buffer> {
  const chunks: Buffer[] = [];
  let size = 0;
  try {
    for await (const chunk of stream) {
      chunks.push(chunk);
      size += chunk.length;
      if (size > limit) break;
    }
  } catch (error) {
    throw new UsageError(`Cannot read ${source}: ${CAUSES[codeOf(error) ?? ''] ?? messageOf(error)}.`);
  }
  return Buffer.concat(chunks);
}

/** `source` is the input's name in messages. */
export async function readInput(host: Host, path: string | undefined, limit: number) {
  if (path === undefined) {
    const text = host.env.CHARTSWEEP_PLAN;
    if (!text)
      throw new UsageError('No plan. Give a file, "-" for standard input, or the plan\'s text in CHARTSWEEP_PLAN.');
    return { bytes: Buffer.from(text), source: 'CHARTSWEEP_PLAN' };
  }
  const [stream, source] = path === '-' ? [host.stdin() as Readable, 'stdin'] : [createReadStream(path), path];
  return { bytes: await readSome(addAbortSignal(host.interrupted, stream), source, limit), source };
}

export async function loadPlan(
  host: Host,
  path: string | undefined,
  event?: string,
  clientFor?: ClientFor,
): Promise<Plan> {
  const { bytes, source } = await readInput(host, path, MAX_PLAN_BYTES);
  const needsEvents = event !== undefined;
  return clientFor ? parsePlanOn(bytes, source, needsEvents, clientFor) : parsePlan(bytes, source, { needsEvents });
}
