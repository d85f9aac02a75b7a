// Why the server turned a request down, in words that are safe to print and to store.

import type { V1Status, V1StatusCause } from '@kubernetes/client-node';
import { redact } from '../util/redact.ts';
import { listSome } from '../util/text.ts';

/** Kubernetes has no reason for a denial, but begins it with fixed words. The rest is a webhook's or a policy's own. */
const DENIAL = /admission webhook "[^"]*" denied the request:|Policy '[^']*'(?: with binding '[^']*')? denied request:/;

export const isDenial = (said: V1Status | undefined): boolean => DENIAL.test(String(said?.message));

/** The fields that say which object is meant, and hold none of its content. */
const NAMING = ['apiVersion', 'kind', 'name', 'namespace', 'labels', 'managedFields', 'ownerReferences', 'status'];

/** The text values in an object or a patch. */
export function valuesIn(node: unknown): string[] {
  if (typeof node === 'string') return [node];
  if (typeof node !== 'object' || node === null) return [];
  return Object.entries(node).flatMap(([key, value]) => (NAMING.includes(key) ? [] : valuesIn(value)));
}

/** A patch that does not decode is reported as a field named `patch`. */
const causeInWords = ({ field, message }: V1StatusCause, values: string[]): string =>
  `${redact(field)}: ${redact(message, values)}`.replace(/^patch: Invalid value: /, '');

/** `values` are those of the object that the request was about. */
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
