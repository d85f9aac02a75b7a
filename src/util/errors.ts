import type { Reason } from './reasons.ts';

interface Details {
  /** What the user can do about it. It ends the message. */
  hint?: string;
  /** Never a parser's error, which may quote a Secret or a credential. */
  cause?: unknown;
}

/** An error whose cause is understood. */
class KnownError extends Error {
  readonly hint?: string;

  constructor(
    readonly reason: Reason,
    message: string,
    { hint, cause }: Details = {},
  ) {
    super(hint ? `${message} ${hint}` : message, { cause });
    this.hint = hint;
  }
}

/** Bad usage, a bad plan or no cluster. Raised before any write. */
export class UsageError extends KnownError {
  constructor(message: string, details?: Details) {
    super('usage', message, details);
  }
}

/** A retry will not help. */
export class Refusal extends KnownError {}

/** A retry may help. */
export class Failure extends KnownError {}

/** A deadline or a stop, with what it cut short. */
export class Interrupted extends Failure {
  constructor(cause: Failure, what: string) {
    super(cause.reason, `${cause.message} ${what}`, { cause });
  }
}

/** Whether the error comes of this signal's end. */
export const isEndedBy = (error: unknown, signal: AbortSignal): boolean =>
  signal.aborted && (error instanceof Interrupted ? error.cause : error) === signal.reason;

export function unlessRefused(error: unknown): undefined {
  if (!(error instanceof Refusal)) throw error;
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

export function codeOf(error: unknown): string | undefined {
  return (error as NodeJS.ErrnoException | undefined)?.code;
}
