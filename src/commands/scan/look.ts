// What every check of a scan is given, and how it goes on past what it cannot read.

import { type Calls, callsIn } from '../../guards/neighbours/callers.ts';
import type { Reader } from '../../kube/client.ts';
import { hasStatus } from '../../kube/status.ts';
import { Failure, messageOf } from '../../util/errors.ts';

export interface Options {
  reader: Reader;
  /** A reader that gives up sooner, for asking an API that may be dead. */
  impatient(): Reader;
  /** Undefined means every namespace. */
  namespace?: string;
  /** How long a release must have been pending to count as stuck. */
  pendingForMs: number;
  progress(doing: string): void;
}

export interface Look extends Options {
  /** Says what was left out, which makes the scan incomplete. */
  warn(text: string): void;
  /** A warning about something that the scan has seen. */
  note(text: string): void;
  calls(): Promise<Calls>;
  /** Undefined, with a warning that begins with `leftOut`, when the read fails. */
  attempt<T>(leftOut: string, read: () => Promise<T>): Promise<T | undefined>;
}

/** The cluster is out of reach or the time is up, so no later read would fare better. */
export const isFatal = (error: unknown): boolean =>
  hasStatus(error, 0, 401) || (error instanceof Failure && error.reason !== 'unreadable-state');

export function createLook(options: Options, warnings: Set<string>, notes: Set<string>): Look {
  // A scan sends only GET requests, so it finds out what it may read by reading.
  const reader: Reader = { ...options.reader, may: async () => true };
  return {
    ...options,
    reader,
    calls: callsIn(reader),
    warn: (text) => void warnings.add(text),
    note: (text) => void notes.add(text),
    async attempt(leftOut, read) {
      try {
        return await read();
      } catch (error) {
        if (isFatal(error)) throw error;
        warnings.add(`${leftOut}. ${messageOf(error)}`);
        return undefined;
      }
    },
  };
}

export const isInScope = ({ namespace }: Look, ...namespaces: (string | undefined)[]): boolean =>
  namespace === undefined || namespaces.includes(namespace);
