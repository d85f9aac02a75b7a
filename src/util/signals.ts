import { setMaxListeners } from 'node:events';
import { Failure } from './errors.ts';

export interface Deadline {
  signal: AbortSignal;
  abort(reason: Error): void;
}

/**
 * A signal that follows its parent, `lagMs` later. Built by hand because AbortSignal.any and AbortSignal.timeout
 * lose their timers to the garbage collector on Node 20.
 */
export function follow(parent: AbortSignal | undefined, lagMs = 0): Deadline {
  const controller = new AbortController();
  setMaxListeners(0, controller.signal, ...(parent ? [parent] : []));
  const abort = (reason: Error): void => controller.abort(reason);
  const onAbort = (): unknown => (lagMs ? setTimeout(abort, lagMs, parent?.reason).unref() : abort(parent?.reason));
  if (parent?.aborted) onAbort();
  else parent?.addEventListener('abort', onAbort, { once: true });
  return { signal: controller.signal, abort };
}

/** A signal that follows its parent, and also ends by itself. */
export function limit(parent: AbortSignal | undefined, ms: number, message: string): AbortSignal {
  const { signal, abort } = follow(parent);
  setTimeout(abort, ms, new Failure('timeout', message)).unref();
  return signal;
}
