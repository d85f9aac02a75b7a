// What went wrong with a request. It is read from the server's Status, since a message also holds users' own words.
import type { V1Status, V1StatusCause } from '@kubernetes/client-node';
import { Failure } from '../util/errors.ts';
import { redact } from '../util/redact.ts';
import { listSome } from '../util/text.ts';
import { isMapping } from '../util/yaml.ts';

export class ApiError extends Error {
  /** An attempt got no clear answer, so the write may have been made. */
  uncertain = false;

  constructor(
    /** The HTTP status, or 0 when no answer came. */
    readonly status: number,
    message: string,
    readonly details: { code?: string; retryAfterMs?: number; said?: V1Status } = {},
  ) {
    super(message);
  }
}

/** A 404 from something in front of the API server. Only Kubernetes can say that an object is absent. */
export class NotKubernetes extends Failure {
  constructor(message: string) {
    super('not-kubernetes', message);
  }
}

export function hasStatus(error: unknown, ...statuses: number[]): error is ApiError {
  return error instanceof ApiError && statuses.includes(error.status);
}

/** For `catch`, where the caller can do without what it may not read: passes over a 403, and throws anything else. */
export function unlessForbidden(error: unknown): undefined {
  if (!hasStatus(error, 403)) throw error;
}

export function unlessAbsent(error: unknown): undefined {
  if (!hasStatus(error, 404)) throw error;
}

export function causesOf(error: unknown): V1StatusCause[] {
  const causes = error instanceof ApiError ? error.details.said?.details?.causes : undefined;
  return Array.isArray(causes) ? causes : [];
}

/** The object changed, or went, after it was read. */
export function isConflict(error: unknown): boolean {
  // A patch that carries the UID of a replaced object is invalid (422), where a deletion would conflict.
  return (
    hasStatus(error, 404, 409) ||
    (hasStatus(error, 422) && causesOf(error).some(({ field }) => field === 'metadata.uid'))
  );
}

/** A strict patch has a field that its type lacks. */
export const isUnknownField = (error: unknown): boolean =>
  hasStatus(error, 422) && causesOf(error).some(({ field }) => field === 'patch');

export const isMissingNamespace = (error: unknown): boolean =>
  hasStatus(error, 404) && error.details.said?.details?.kind === 'namespaces';

export const isTerminatingNamespace = (error: unknown): boolean =>
  hasStatus(error, 403) && causesOf(error).some(({ reason }) => reason === 'NamespaceTerminating');

/** Kubernetes has no reason for some internal errors, but begins their cause with fixed words. */
const isInternal = (error: unknown, words: string): boolean =>
  hasStatus(error, 500) && causesOf(error).some(({ message }) => message?.startsWith(words));

/** An admission webhook could not be called. */
export const isWebhookDown = (error: unknown): boolean => isInternal(error, 'failed calling webhook "');

export const isHealthPortTaken = (error: unknown): boolean =>
  isInternal(error, 'failed to allocate requested HealthCheck NodePort');

const UNTYPED =
  /^(failed to create typed patch object|failed to convert new object|The order in patch list)|does not contain declared merge key/;

/**
 * A patch does not fit its type: it has an unknown field, a value of the wrong form, or a list that cannot be merged.
 * Kubernetes has no reason for this, but has fixed words.
 */
export const isUntyped = (error: unknown): boolean =>
  hasStatus(error, 500) && UNTYPED.test(String(error.details.said?.message));

/** The server itself is in trouble, and may recover. It says nothing of what other clients can do meanwhile. */
export function isPassing(error: unknown): boolean {
  if (!(error instanceof ApiError) || isWebhookDown(error) || isUntyped(error)) return false;
  return error.status === 0 || error.status === 408 || error.status === 429 || error.status >= 500;
}

/** Ends the message for a write whose answer is not what was sent. */
export const REWRITTEN = 'An admission webhook or policy may have changed the request.';

/** Kubernetes has no reason for a denial, but begins it with fixed words. The rest is a webhook's or a policy's own. */
const DENIAL = /admission webhook "[^"]*" denied the request:|Policy '[^']*'(?: with binding '[^']*')? denied request:/;

export const isDenial = (said: V1Status | undefined): boolean => DENIAL.test(String(said?.message));

/** The fields that say which object is meant, and hold none of its content. */
const NAMING = ['apiVersion', 'kind', 'name', 'namespace', 'labels', 'managedFields', 'ownerReferences', 'status'];

/** A Secret's value may be repeated with or without its base64. */
const inBothForms = (data: unknown): string[] =>
  Object.values(data ?? {})
    .map(String)
    .flatMap((it) => [it, Buffer.from(it).toString('base64'), Buffer.from(it, 'base64').toString()]);

/** The text values in an object or a patch. */
export function valuesIn(node: unknown): string[] {
  if (typeof node === 'string') return [node];
  if (typeof node !== 'object' || node === null) return [];
  return Object.entries(node).flatMap(([key, value]) => {
    if (NAMING.includes(key)) return [];
    return [
      ...valuesIn(value),
      ...((key === 'data' || key === 'stringData') && isMapping(value) ? inBothForms(value) : []),
    ];
  });
}

/** A patch that does not decode is reported as a field named `patch`. */
const causeInWords = ({ field, message }: V1StatusCause, values: string[]): string =>
  `${redact(field)}: ${redact(message, values)}`.replace(/^patch: Invalid value: /, '');

/** Why the server turned a request down, safe to print and to store. `values` are those of the request's object. */
export function explanationOf(said: V1Status, values: string[] = []): string {
  const message = String(said.message ?? '');
  const denial = DENIAL.exec(message);
  const start = denial ? denial.index + denial[0].length : 0;
  const causes = Array.isArray(said.details?.causes) ? said.details.causes : [];
  const ofFields = said.reason === 'Invalid' && causes.length > 0 && causes.every((cause) => cause?.field);
  const cause = ofFields
    ? listSome([...new Set(causes.map((it) => causeInWords(it, values)))], 5, '; ')
    : redact(message.slice(start), values);
  return `${redact(message.slice(0, start))} ${cause}`.trim();
}
