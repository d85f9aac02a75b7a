import { setTimeout as delay } from 'node:timers/promises';
import pRetry from 'p-retry';
import type { Logger } from 'pino';
import { codeOf, Failure, messageOf } from '../errors.ts';
import type { HttpRequest, HttpResponse, Transport } from './http.ts';

export interface ApiRequest extends HttpRequest {
  /** The request in words, such as `delete deployments.apps "web" in namespace shop`. */
  what: string;
}

export class ApiError extends Error {
  /** An earlier attempt got no clear answer, so the write may have been made. */
  uncertain = false;

  constructor(
    /** The HTTP status, or 0 when no answer came. */
    readonly status: number,
    message: string,
    readonly details: { code?: string; retryAfterMs?: number } = {},
  ) {
    super(message);
  }
}

export function hasStatus(error: unknown, ...statuses: number[]): error is ApiError {
  return error instanceof ApiError && statuses.includes(error.status);
}

/** One API server. Requests are retried, and their answers parsed. */
export interface Api {
  request<T>(request: ApiRequest, signal: AbortSignal): Promise<T>;
  /** The time by the server's clock, which is the one that its timestamps use. */
  now(): number;
}

const MOST_RETRIES = 12;
const RESTART_RETRIES = 30;
const MOST_RETRIES_IN_ALL = 40;
const LONGEST_RETRY_AFTER_MS = 60_000;

function retriesFor({ status, details }: ApiError, { wasUp, wasDown }: { wasUp: boolean; wasDown: boolean }): number {
  // An address that has answered before is no typo, so it gets the time that a restart takes.
  if (details.code === 'ECONNREFUSED' && wasUp) return RESTART_RETRIES;
  // A sidecar that is still starting, an overloaded server and throttling all pass by themselves.
  if (status === 429 || status === 503 || details.code === 'ECONNREFUSED') return MOST_RETRIES;
  if (status === 0) return /CERT|SIGNATURE|ERR_TLS|ERR_OSSL|ERR_INVALID/.test(details.code ?? '') ? 0 : 5;
  if (status === 401) return 3;
  // A server that has just restarted denies everything until it has read its roles.
  if (status === 403 && wasDown) return 5;
  return status === 408 || (status >= 500 && status !== 501) ? 5 : 0;
}

/** From 100 to 200 ms at first, doubling up to between 2 and 4 s. */
export function backoffMs(attempt: number): number {
  return Math.min(100 * 2 ** (attempt - 1), 2000) * (1 + Math.random());
}

export async function sleep(ms: number, signal: AbortSignal): Promise<void> {
  await delay(ms, undefined, { signal }).catch(() => signal.throwIfAborted());
}

function retryAfterMs(header: string | undefined): number | undefined {
  if (!header) return undefined;
  const ms = /^\d+$/.test(header) ? Number(header) * 1000 : Date.parse(header) - Date.now();
  return ms > 0 ? Math.min(ms, LONGEST_RETRY_AFTER_MS) : undefined;
}

function explanationIn(body: string): string {
  try {
    return String((JSON.parse(body) as { message?: string }).message ?? '').slice(0, 1000);
  } catch {
    return body.trim().slice(0, 200);
  }
}

function interpret<T>({ what }: ApiRequest, { status, headers, body }: HttpResponse): T {
  if (status < 200 || status > 299) {
    const message = `Cannot ${what}: the API server answered ${status}. ${explanationIn(body)}`.trim();
    throw new ApiError(status, message, { retryAfterMs: retryAfterMs(headers['retry-after']) });
  }
  try {
    return JSON.parse(body) as T;
  } catch {
    // The parser's message would quote the body, which may be a Secret.
    throw new ApiError(0, `Cannot ${what}: the answer is not JSON.`);
  }
}

export function createApi(transport: Transport, log: Logger): Api {
  let clockSkewMs = 0;
  let wasUp = false;

  async function attempt<T>(request: ApiRequest, signal: AbortSignal): Promise<T> {
    const response = await transport(request, signal).catch((error: unknown) => {
      if (signal.aborted || error instanceof Failure) throw error;
      const code = codeOf(error);
      throw new ApiError(0, `Cannot ${request.what}: ${messageOf(error) || code}.`, { code });
    });
    wasUp = true;
    log.debug({ method: request.method, path: request.path, status: response.status }, 'request');
    // The Date header is in whole seconds, so a small difference means nothing.
    const skew = Date.parse(response.headers.date ?? '') - Date.now();
    clockSkewMs = Math.abs(skew) > 5000 ? skew : 0;
    return interpret(request, response);
  }

  return {
    now: () => Date.now() + clockSkewMs,
    request<T>(request: ApiRequest, signal: AbortSignal): Promise<T> {
      let [uncertain, wasDown] = [false, false];
      // Each kind of trouble has its own count, so that a long outage does not use up the retries of the next 500.
      const failures = new Map<number, number>();
      return pRetry(() => attempt<T>(request, signal), {
        minTimeout: 0,
        retries: MOST_RETRIES_IN_ALL,
        async onFailedAttempt({ error, attemptNumber }) {
          if (!(error instanceof ApiError)) throw error;
          const refused = error.details.code === 'ECONNREFUSED';
          wasDown ||= refused;
          uncertain ||= (error.status === 0 && !refused) || error.status >= 500;
          error.uncertain = uncertain;
          const allowed = retriesFor(error, { wasUp, wasDown });
          const count = (failures.get(allowed) ?? 0) + 1;
          failures.set(allowed, count);
          if (count > allowed || attemptNumber > MOST_RETRIES_IN_ALL) throw error;
          log.warn({ attempt: attemptNumber }, `${error.message} Trying again.`);
          // Not p-retry's own pause, which loses its jitter once it reaches the cap.
          await sleep((error.details.retryAfterMs ?? 0) + backoffMs(attemptNumber), signal);
        },
      });
    },
  };
}
