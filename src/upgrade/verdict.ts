// What the server's answer to a dry run means for Helm.
import type { KubeObject } from '../kube/objects.ts';
import {
  type ApiError,
  causesOf,
  explanationOf,
  hasStatus,
  isDenial,
  isUntyped,
  isWebhookDown,
  valuesIn,
} from '../kube/status.ts';
import { redact } from '../util/redact.ts';
import { listSome } from '../util/text.ts';
import type { Field } from './fields.ts';

export interface Rejection {
  reason: 'immutable' | 'conflict' | 'invalid' | 'denied';
  /** It holds none of the object's values. */
  message: string;
  fields: Field[];
  /** The chart's object is valid, and clashes only with what else the cluster's has. A patch can remove that. */
  patchable?: boolean;
  /** A merge patch that does so, and that the server accepts. */
  patch?: object;
  isOverQuota?: boolean;
  /** Its `details` quote the object. */
  error?: ApiError;
}

export interface Verdict {
  rejections: Rejection[];
  /** Why the server's answer is not known, or not all of it. */
  unchecked?: string;
  /** The object as the server would store it. */
  result?: KubeObject;
}

/** Only deleting the object lets Helm pass, and the server would accept the new one. */
export const needsRecreation = ({ rejections, unchecked }: Verdict): boolean =>
  !unchecked &&
  rejections.some(({ reason }) => reason === 'immutable') &&
  rejections.every(({ reason }) => reason === 'immutable' || reason === 'conflict');

/** The server's own words. They quote the object, so they are for matching and never for showing. */
export const wordsOf = (error: ApiError | undefined): string => String(error?.details.said?.message ?? '');

/** The object's own validation failed. A policy's denial may have the same status. */
export const failsValidation = (error: unknown): error is ApiError =>
  hasStatus(error, 422) && !isDenial(error.details.said);

export const isOverQuota = (error: ApiError | undefined): boolean =>
  hasStatus(error, 403) && wordsOf(error).includes('exceeded quota: ');

const NOT_AUTHORIZED = /is forbidden: (User "|user ".*is attempting to grant)/s;
const NO_DRY_RUNS = /admission webhook "[^"]*" (does not support dry run|denied the request:.*dry[ _-]?run)/is;
const SERVER_TROUBLE = /etcdserver|rpc error|context (deadline|canceled)|connection|conversion webhook/;

function reasonOf(error: ApiError): 'invalid' | 'denied' | undefined {
  const [{ said }, { status }, words] = [error.details, error, wordsOf(error)];
  if (!said || NO_DRY_RUNS.test(words) || NOT_AUTHORIZED.test(words)) return undefined;
  if (isDenial(said) || isWebhookDown(error) || [403, 404, 405].includes(status)) return 'denied';
  // What the server cannot decode or merge is an error with no reason.
  const isUndecodable = status === 500 && !said.reason && !SERVER_TROUBLE.test(words);
  return isUndecodable || [400, 413, 415, 422].includes(status) ? 'invalid' : undefined;
}

const inServersWords = (cause: string): string => `The API server says: ${cause.replace(/\.$/, '')}.`;

function causeOf(error: ApiError, sent: KubeObject): string {
  const { said } = error.details;
  if (!said) return error.message;
  if (!isDenial(said)) return inServersWords(explanationOf(said, sent.kind === 'Secret' ? valuesIn(sent) : []));
  // A webhook may repeat a Secret's data in any encoding, and in pieces.
  const [who = ''] = /^.*? denied (the )?request/s.exec(wordsOf(error)) ?? [];
  if (sent.kind === 'Secret') return `${redact(who)}. Its words are left out, since they may hold the Secret's data.`;
  // The client has taken the values of the cluster's object out of it too.
  return inServersWords(error.message.replace(/^.*?the API server answered \d+\. /, ''));
}

const MISFIT = /(?:^|\s)\.((?:\[[^\]]*\]|[^\s:])+): (expected \w+|field not declared in schema|duplicate entries)/g;

/** The fields of an apply that do not fit its type. The server gives no causes for these, only a message. */
export function misfitsIn(error: ApiError): { path: string; why: string }[] {
  const text = isUntyped(error) ? wordsOf(error).replace(/, got .*/g, '') : '';
  return [...text.matchAll(MISFIT)].map(([, path = '', why = '']) => ({ path, why }));
}

export const misfitting = (misfits: { path: string; why: string }[]): Pick<Rejection, 'message' | 'fields'> => ({
  message: inServersWords(
    listSome(
      misfits.map(({ path, why }) => `${path}: ${why}`),
      5,
      '; ',
    ),
  ),
  fields: misfits.map(({ path }) => ({ path })),
});

/** YAML that was copied from a cluster has these, and the server takes them for preconditions. */
function preconditionsIn(error: ApiError, { metadata }: KubeObject): Field[] {
  const hasFailed = hasStatus(error, 409) && /has been modified|uid mismatch|UID in precondition/.test(wordsOf(error));
  const given = hasFailed ? (['resourceVersion', 'uid'] as const).filter((key) => metadata[key]) : [];
  return given.map((key) => ({ path: `metadata.${key}` }));
}

export function verdictOn(error: ApiError, sent: KubeObject): Verdict {
  const fields = preconditionsIn(error, sent);
  if (fields.length > 0) {
    const message = `It has ${listSome(fields.map(({ path }) => path))}, which only the server may set.`;
    return { rejections: [{ reason: 'invalid', message, fields, error }] };
  }
  const [reason, message] = [reasonOf(error), causeOf(error, sent)];
  if (!reason) return { rejections: [], unchecked: message };
  const misfits = misfitsIn(error);
  if (misfits.length > 0) return { rejections: [{ reason, ...misfitting(misfits), error }] };
  const paths =
    reason === 'invalid' ? causesOf(error).flatMap(({ field }) => (field && field !== 'patch' ? field : [])) : [];
  return {
    rejections: [
      {
        reason,
        message,
        fields: [...new Set(paths)].map((path) => ({ path })),
        isOverQuota: isOverQuota(error),
        error,
      },
    ],
  };
}
