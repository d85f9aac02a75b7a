/** Bad usage, a bad plan or no cluster. Raised before any request. */
export class UsageError extends Error {}

/** A retry will not help. */
export class Refusal extends Error {
  constructor(
    readonly reason: string,
    message: string,
  ) {
    super(message);
  }
}

/** A failure whose cause is understood. A retry may help. */
export class Failure extends Error {
  constructor(
    readonly reason: string,
    message: string,
  ) {
    super(message);
  }
}

/** A deadline or a stop, with what it cut short. */
export class Interrupted extends Failure {
  constructor({ reason, message }: Failure, what: string) {
    super(reason, `${message} ${what}`);
  }
}

export function unlessRefused(error: unknown): undefined {
  if (!(error instanceof Refusal)) throw error;
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

export function codeOf(error: unknown): string | undefined {
  return (error as NodeJS.ErrnoException | undefined)?.code;
}
