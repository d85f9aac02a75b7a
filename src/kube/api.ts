import { setTimeout as delay } from 'node:timers/promises';
import type { V1Status } from '@kubernetes/client-node';
import type { Logger } from 'pino';
import { codeOf, Failure, Interrupted, messageOf } from '../util/errors.ts';
import { readableAsYaml } from '../util/json.ts';
import { withHostsOnly } from '../util/redact.ts';
import { isMapping } from '../util/yaml.ts';
import type { HttpRequest, HttpResponse, Transport } from './http.ts';
import { ApiError, explanationOf, isDenial, isUntyped, isWebhookDown, NotKubernetes, valuesIn } from './status.ts';

export interface ApiRequest extends HttpRequest {
  /** The request in words, such as `delete deployments.apps "web" in namespace shop`. */
  what: string;
  /** Gives `{object, text}`, for a caller that needs the answer exactly as it was written. */
  withText?: boolean;
}

/** Sends a request, within a deadline that is already chosen. */
export type Send = <T>(request: ApiRequest) => Promise<T>;

/** One API server. Requests are retried, and their answers parsed. */
export interface Api {
  request<T>(request: ApiRequest, signal: AbortSignal): Promise<T>;
  /** The time by the server's clock, which is the one that its timestamps use. */
  now(): number;
}

const RETRIES = { restart: 30, overload: 12, glitch: 5, starting: 5, credentials: 3, webhook: 2, none: 0 };
const MOST_RETRIES_IN_ALL = 40;
/** An answer that has been awaited for this long is worth naming when time runs out. */
const SLOW_MS = 1000;
const LONGEST_RETRY_AFTER_MS = 60_000;

type Trouble = keyof typeof RETRIES;

function troubleIn(error: ApiError, { wasUp, wasDown }: { wasUp: boolean; wasDown: boolean }): Trouble {
  const { status, details } = error;
  // An address that has answered before is no typo, so it gets the time that a restart takes.
  if (details.code === 'ECONNREFUSED' && wasUp) return 'restart';
  // A sidecar that is still starting, an overloaded server and throttling all pass by themselves.
  if (status === 429 || status === 503 || details.code === 'ECONNREFUSED') return 'overload';
  if (status === 0)
    return /CERT|SIGNATURE|INVALID_(CA|PURPOSE)|ERR_TLS|ERR_OSSL|ERR_INVALID/.test(details.code ?? '')
      ? 'none'
      : 'glitch';
  if (status === 401) return 'credentials';
  // A server that has just restarted denies everything until it has read its roles.
  if (status === 403 && wasDown) return 'starting';
  // The step goes on trying, but first writes whatever else it can. That may be the webhook's own server.
  if (isWebhookDown(error)) return 'webhook';
  if (isUntyped(error)) return 'none';
  return status === 408 || (status >= 500 && status !== 501) ? 'glitch' : 'none';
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

/** Undefined unless the body is a JSON object. The parser's message would quote the body, which may be a Secret. */
function objectIn(body: string): V1Status | undefined {
  try {
    const parsed: unknown = JSON.parse(body);
    return isMapping(parsed) ? parsed : undefined;
  } catch {
    return undefined;
  }
}

/** A proxy's page may repeat the request, with its token. */
const NO_STATUS = 'The answer is no Kubernetes Status, so it may be from a proxy, and is not shown.';

const statusIn = (object: V1Status | undefined): V1Status | undefined =>
  object?.kind === 'Status' ? object : undefined;

/** `values` are those of the object that the request was about. */
function interpret<T>({ what, withText }: ApiRequest, { status, headers, body }: HttpResponse, values?: string[]): T {
  const object = objectIn(body);
  if (status >= 200 && status <= 299) {
    // The OpenAPI document and the version have no kind.
    if (object && ['kind', 'openapi', 'gitVersion'].some((key) => key in object))
      return (withText ? { object, text: body } : object) as T;
    throw new ApiError(0, `Cannot ${what}: the answer is not ${object ? 'a Kubernetes object' : 'JSON'}.`);
  }
  const said = statusIn(object);
  // For a path that it does not serve, Kubernetes answers in plain text, but still with an audit ID.
  if (status === 404 && !said && !headers['audit-id']) {
    throw new NotKubernetes(
      `Cannot ${what}: the answer is a 404, but not from Kubernetes. Check the server's URL, and any proxy in front of it.`,
    );
  }
  const explanation = said ? explanationOf(said, values) : headers['audit-id'] ? '' : NO_STATUS;
  const message = `Cannot ${what}: the API server answered ${status}. ${explanation}`.trim();
  throw new ApiError(status, message, { said, retryAfterMs: retryAfterMs(headers['retry-after']) });
}

export function createApi(transport: Transport, log: Logger): Api {
  let clockSkewMs = 0;
  let wasUp = false;

  /** A denial may repeat any value of the object, whether the request had it or not. */
  async function valuesBehind({ method, path, body = '' }: ApiRequest, signal: AbortSignal): Promise<string[]> {
    const get: HttpRequest = { method: 'GET', path: path.replace(/\?.*/, '') };
    const live = method === 'POST' ? undefined : await transport(get, signal).catch(() => undefined);
    return valuesIn([objectIn(body), live?.status === 200 && objectIn(live.body)]);
  }

  async function attempt<T>(request: ApiRequest, signal: AbortSignal): Promise<T> {
    const body = request.contentType?.endsWith('+yaml') ? readableAsYaml(request.body ?? '') : request.body;
    const response = await transport({ ...request, body }, signal).catch((error: unknown) => {
      if (signal.aborted || error instanceof Failure) throw error;
      const code = codeOf(error);
      throw new ApiError(0, `Cannot ${request.what}: ${withHostsOnly(messageOf(error)) || code}.`, { code });
    });
    wasUp = true;
    const { method, path } = request;
    log.debug({ method, path, status: response.status, sent: body?.length, read: response.body.length }, 'request');
    if (request.onData) return response.status === 200 ? (undefined as T) : interpret(request, response);
    // The Date header is in whole seconds, so a small difference means nothing.
    const skew = Date.parse(response.headers.date ?? '') - Date.now();
    clockSkewMs = Math.abs(skew) > 5000 ? skew : 0;
    const isDenied = response.status >= 400 && isDenial(statusIn(objectIn(response.body)));
    return interpret(request, response, isDenied ? await valuesBehind(request, signal) : []);
  }

  async function request<T>(details: ApiRequest, signal: AbortSignal): Promise<T> {
    const startedAt = performance.now();
    // Each kind of trouble has its own count, so that a long outage does not use up the retries of the next 500.
    const troubles: Trouble[] = [];
    let [uncertain, wasDown] = [false, false];
    for (let last: ApiError | undefined; ; ) {
      try {
        if (last) await sleep((last.details.retryAfterMs ?? 0) + backoffMs(troubles.length), signal);
        return await attempt<T>(details, signal);
      } catch (error) {
        // Whoever watches also polls, and meets any trouble there.
        if (details.onData) throw error;
        if (error === signal.reason && error instanceof Failure) {
          const isSlow = performance.now() - startedAt >= SLOW_MS;
          const cause = last?.message ?? (isSlow && `The API server gave no answer to: ${details.what}.`);
          throw cause ? new Interrupted(error, cause) : error;
        }
        if (!(error instanceof ApiError)) throw error;
        last = error;
        const refused = error.details.code === 'ECONNREFUSED';
        wasDown ||= refused;
        uncertain ||= (error.status === 0 && !refused) || (error.status >= 500 && !isWebhookDown(error));
        error.uncertain = uncertain;
        const trouble = troubleIn(error, { wasUp, wasDown });
        troubles.push(trouble);
        const count = troubles.filter((it) => it === trouble).length;
        if (count > RETRIES[trouble] || troubles.length > MOST_RETRIES_IN_ALL) throw error;
        log.warn({ attempt: troubles.length }, `${error.message} Trying again.`);
      }
    }
  }

  return { request, now: () => Date.now() + clockSkewMs };
}
