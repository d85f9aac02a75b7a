// What the chart's templates need to know of the program, so that none of it is typed twice.

import { version } from '../../package.json';
import { backupRules } from '../../src/backup/journal.ts';
import { WATCHER } from '../../src/failure-watcher/permissions.ts';
import { REACH } from '../../src/helm/storage.ts';
import { PAUSABLE } from '../../src/holds/steps.ts';
import { BUILT_IN_TYPES } from '../../src/kube/built-in.ts';
import { actions, LOOKUP_PERMISSIONS, NO_VERSION_ON_ROLLBACK } from '../../src/plan/schema.ts';
import { historyRule } from '../../src/state/history.ts';
import { markerRule } from '../../src/state/markers.ts';
import { EVENTS } from '../../src/util/events.ts';

export const facts = {
  note: 'Written by "npm run generate".',
  version,
  events: EVENTS,
  actions: Object.fromEntries(
    Object.entries(actions).map(
      ([key, { permissions, resources, defaultEvents, extraEvents, neverOn, notUnderArgoCd, backups, holds }]) => [
        key,
        { permissions, resources, defaultEvents, extraEvents, neverOn, notUnderArgoCd, backups, holds },
      ],
    ),
  ),
  when: { permissions: LOOKUP_PERMISSIONS, notOnRollback: NO_VERSION_ON_ROLLBACK },
  reach: REACH,
  watcher: WATCHER,
  state: {
    history: historyRule('any').names?.[0],
    markers: markerRule('any').names?.[0],
    backups: backupRules('any').map(({ resource, verbs, names }) => ({ resource, verbs, names })),
  },
  shortNames: Object.fromEntries(
    BUILT_IN_TYPES.flatMap(({ resource, aliases }) => aliases.map((it) => [it, resource])),
  ),
  pausable: PAUSABLE,
  unscalable: BUILT_IN_TYPES.flatMap(({ resource, scalable }) => (scalable ? [] : resource)),
  namespaced: Object.fromEntries(BUILT_IN_TYPES.map(({ resource, namespaced }) => [resource, namespaced])),
};
