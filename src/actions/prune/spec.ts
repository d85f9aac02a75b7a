import { checkPlace, clusterScopedField, resource, resourceList, selectionFields } from '../../resources/selection.ts';
import * as f from '../../util/fields.ts';
import { storageFields } from '../records.ts';

export const DEFAULT_MAX_DELETES = 10;

function parseUid(text: string): string {
  if (/^\S+$/.test(text)) return text;
  throw new SyntaxError(`${JSON.stringify(text)} is not a UID`);
}

export const schema = f.object({
  resources: f.optional(resourceList, 'Resource types to prune. The default is deployments.apps.'),
  ...selectionFields,
  ...clusterScopedField,
  wanted: f.optional(
    f.list(f.objectName, { mayBeEmpty: true }),
    "The names to keep. With it, Helm's records are not read.",
  ),
  uids: f.optional(f.list(f.text(parseUid)), 'Only objects with these UIDs, and no later ones of their names.'),
  owner: f.optional(
    f.object({
      resource: f.required(resource, "The owner's type."),
      name: f.required(f.objectName, "The owner's name."),
    }),
    'Prune what this object owns. It needs wanted.',
  ),
  ...storageFields,
  maxDeletes: f.optional(
    f.count,
    `Refuse the step if it would delete more objects than this. The default is ${DEFAULT_MAX_DELETES}.`,
  ),
});

export type PruneSpec = f.Infer<typeof schema>;

export const resourcesOf = (spec: PruneSpec): string[] => spec.resources ?? ['deployments.apps'];

export function check(spec: PruneSpec): f.Problem[] {
  const problems = checkPlace(spec);
  const add = (path: string[], message: string): number => problems.push({ path, message });
  if (spec.owner && !spec.wanted) add(['owner'], 'needs wanted, the names that the owner still wants');
  if (spec.owner && (spec.allNamespaces || spec.namespaceSelector)) add(['owner'], 'works in one namespace only');
  for (const key of ['storageNamespace', 'driver'] as const) {
    if (spec.wanted && spec[key]) add([key], "has no use with wanted, since Helm's records are not read");
  }
  return problems;
}
