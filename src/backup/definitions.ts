// What is saved of a CRD that is about to get another definition.

import { editOf, fieldsOf } from '../change/metadata.ts';
import { type Apply, definitionOf } from '../change/writes/apply.ts';
import type { WithText } from '../kube/client.ts';
import type { ResourceType } from '../kube/objects.ts';
import { CA_BUNDLE, type Definition, type DefinitionSpec, digestOf } from '../resources/definition.ts';
import { REDEFINED_VERSION, type Redefined } from '../state/backups.ts';
import { parseExactly, stringifyExactly } from '../util/json.ts';
import { valueAt, withValue } from '../util/paths.ts';

export const bundleOf = (spec: object): string | undefined => valueAt(spec, CA_BUNDLE) as string | undefined;

/** A CA bundle may be renewed at any time, which is no change to the definition. */
export const digestBesidesBundle = (spec: DefinitionSpec): string =>
  digestOf(bundleOf(spec) ? withValue(spec, CA_BUNDLE, undefined) : spec);

export function redefinedText({ resource, kind }: ResourceType, { text }: WithText, write: Apply): string {
  const [live, { metadata, spec }] = [parseExactly<Definition>(text), definitionOf(write)];
  const fields = fieldsOf(metadata, live).filter(({ before, after }) => before !== after);
  const redefined = {
    version: REDEFINED_VERSION,
    before: { ...editOf(fields, 'before'), spec: live.spec },
    after: { ...editOf(fields, 'after'), digest: digestBesidesBundle(spec), caBundle: bundleOf(spec) },
  };
  return stringifyExactly({
    resource,
    kind,
    name: metadata.name,
    uid: live.metadata.uid,
    redefined,
  } satisfies Redefined);
}
