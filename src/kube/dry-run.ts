// Writes that the server judges in full, and does not store.
import { stringifyExactly } from '../util/json.ts';
import type { ApiRequest } from './api.ts';
import { type Address, addressInWords, collectionPath, objectPath } from './paths.ts';

const VERBS = {
  create: { method: 'POST', as: 'create' },
  replace: { method: 'PUT', as: 'update' },
  delete: { method: 'DELETE', as: 'delete' },
  merge: { method: 'PATCH', as: 'patch', contentType: 'application/merge-patch+json' },
  strategic: { method: 'PATCH', as: 'patch', contentType: 'application/strategic-merge-patch+json' },
  apply: { method: 'PATCH', as: 'patch', contentType: 'application/apply-patch+yaml' },
} as const;

export interface DryRun {
  verb: keyof typeof VERBS;
  /** The object or the patch. A deletion has none. */
  body?: unknown;
  manager?: string;
  /** An unknown field is an error. */
  strict?: boolean;
  /** An apply takes fields from their managers. */
  force?: boolean;
}

/** A deletion's body overrides its query, so it must ask for a dry run too. */
const DRY_DELETION = { dryRun: ['All'], propagationPolicy: 'Background' };

export function dryRunRequest(address: Address, { verb, body, manager, strict, force }: DryRun): ApiRequest {
  const { as, ...http } = VERBS[verb];
  const query = {
    dryRun: 'All',
    fieldManager: verb === 'delete' ? undefined : manager,
    fieldValidation: strict ? 'Strict' : undefined,
    force: force ? 'true' : undefined,
  };
  return {
    ...http,
    path:
      verb === 'create'
        ? collectionPath(address.type, address.namespace, query)
        : objectPath(address, undefined, query),
    body: stringifyExactly(verb === 'delete' ? DRY_DELETION : (body as object)),
    what: `${addressInWords(as, address)}, as a dry run`,
  };
}
