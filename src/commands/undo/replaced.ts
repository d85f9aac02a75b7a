// Undoes a re-creation. Unlike any other undo it deletes, since the saved object's successor has its name.

import { HANDOVER_PERMISSIONS } from '../../actions/recreate/handover.ts';
import { putAllBack, type Terms } from '../../actions/recreate/way-back.ts';
import { backupRules } from '../../backup/journal.ts';
import { beforeEdit, type Effect, isReplaced, type Replaced } from '../../backup/reading.ts';
import type { Task } from '../../engine/task.ts';
import type { Rule } from '../../kube/access.ts';
import { type Grant, rulesFor } from '../../rbac/permissions.ts';
import { historyRule } from '../../state/history.ts';

const PERMISSIONS: Grant[] = [
  { of: ['$resources'], verbs: ['get', 'patch', 'delete'], names: ['$names'] },
  { of: ['$resources'], verbs: ['create'] },
  ...HANDOVER_PERMISSIONS,
];

export function splitOffReplaced({ deleted, edited, redefined }: Effect): { replaced: Replaced[]; rest: Effect } {
  const replaced = deleted.filter(isReplaced).map((it) => beforeEdit(it, edited.get(it.deleted.metadata.uid)));
  const others = [...edited].filter(([uid]) => !replaced.some((it) => it.deleted.metadata.uid === uid));
  return { replaced, rest: { deleted: deleted.filter((it) => !isReplaced(it)), edited: new Map(others), redefined } };
}

function rulesToPutBack(home: string, { resource, deleted: { metadata } }: Replaced): Rule[] {
  const spec = { resources: [resource], names: [metadata.name], clusterScoped: !metadata.namespace };
  return rulesFor(PERMISSIONS, spec, { namespace: metadata.namespace ?? home });
}

export function puttingBack(
  namespace: string,
  replaced: Replaced[],
  { dryRun, ...terms }: Pick<Terms, 'later' | 'wait'> & { dryRun: boolean },
): Pick<Task, 'decide' | 'rules' | 'stateRules' | 'backups'> {
  return {
    rules: replaced.flatMap((it) => rulesToPutBack(namespace, it)),
    stateRules: [historyRule(namespace), ...backupRules(namespace)],
    backups: 'required',
    decide: (context) => putAllBack(context, replaced, { ...terms, successor: 'replace', isDryRun: dryRun }),
  };
}
