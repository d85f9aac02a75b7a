// A step's conditions, as a plan writes them.
import * as v from 'valibot';
import { goalField, goalPermissions, misfitOf } from '../change/goals.ts';
import { type Permission, selectionPermissions } from '../rbac/permissions.ts';
import { anyResourceFields, checkSelection } from '../resources/selection.ts';
import { type HookEvent, isRollback } from '../util/events.ts';
import * as f from '../util/fields.ts';
import { parseRange } from '../util/version.ts';

/** Never a number, since Helm would make 1.1 of 1.10. */
const range = f.text(parseRange, { type: 'string', minLength: 1 });

const lookup = f.object({
  ...anyResourceFields,
  where: f.optional(goalField, "Only objects in this state: any value of wait's for."),
  chartVersion: f.optional(range, 'Only objects whose helm.sh/chart label has a version in this range.'),
});

const conditions = f.object({
  exists: f.optional(lookup, 'Some object matches this selection.'),
  absent: f.optional(lookup, 'No object matches this selection.'),
  fromVersion: f.optional(range, "The release's chart, as last deployed before this revision, is in this range."),
  storageNamespace: f.optional(f.namespaceName, "For fromVersion: where Helm's records are, if not with the release."),
  driver: f.optional(f.oneOf(['secret', 'configmap']), "For fromVersion: Helm's storage. The default is either."),
});

export const whenSchema = v.pipe(conditions, v.metadata({ minProperties: 1 }));

export type When = f.Infer<typeof whenSchema>;
export type Lookup = f.Infer<typeof lookup>;

export const LOOKUPS = ['exists', 'absent'] as const;

/** What each of `exists` and `absent` needs. */
export const LOOKUP_PERMISSIONS: Permission[] = [...selectionPermissions(), ...goalPermissions('where')];

export const NO_VERSION_ON_ROLLBACK =
  'a rollback runs the hooks of an earlier revision, which cannot see the later ones';

function checkLookup(lookup: Lookup): f.Problem[] {
  const { where, resources } = lookup;
  const message =
    where === 'absent'
      ? 'no object is "absent". Use the condition "absent" instead'
      : where && misfitOf(where, resources);
  return [...checkSelection(lookup), ...(message ? [{ path: ['where'], message }] : [])];
}

export function checkWhen(when: When, events: HookEvent[] = []): f.Problem[] {
  const problems = LOOKUPS.flatMap((key) =>
    (when[key] ? checkLookup(when[key]) : []).map(({ path, message }) => ({ path: [key, ...path], message })),
  );
  if (when.fromVersion) {
    for (const event of events.filter(isRollback))
      problems.push({ path: ['fromVersion'], message: `cannot be judged on ${event}: ${NO_VERSION_ON_ROLLBACK}` });
  } else {
    if (!when.exists && !when.absent) problems.push({ path: [], message: 'needs exists, absent or fromVersion' });
    for (const key of (['storageNamespace', 'driver'] as const).filter((it) => when[it]))
      problems.push({ path: [key], message: 'means nothing without fromVersion' });
  }
  return problems;
}
