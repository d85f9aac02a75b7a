// What the chart's templates need to know of the program, so that none of it is typed twice.

import { version } from '../../package.json';
import type { Action } from '../../src/actions/action.ts';
import { backupRules } from '../../src/backup/journal.ts';
import { WATCHER } from '../../src/failure-watcher/permissions.ts';
import { REACH } from '../../src/helm/storage.ts';
import { PAUSABLE } from '../../src/holds/steps.ts';
import { BUILT_IN_TYPES } from '../../src/kube/built-in.ts';
import { apiVersionOf } from '../../src/kube/objects.ts';
import { actions, LOOKUP_PERMISSIONS, NO_VERSION_ON_ROLLBACK } from '../../src/plan/schema.ts';
import { historyRule } from '../../src/state/history.ts';
import { MARKERS, markerRule } from '../../src/state/markers.ts';
import { EVENTS } from '../../src/util/events.ts';

function factsOf(action: Action<unknown>): object {
  const { permissions, resources, backups, holds, tidies } = action;
  const { defaultEvents, extraEvents, followsUp, neverOn, notUnderArgoCd } = action;
  const timing = { defaultEvents, extraEvents, followsUp, tidies, neverOn, notUnderArgoCd };
  return { permissions, resources, ...timing, backups, holds };
}

/** The hook of another copy of the chart may create these: by `applyCRDs`, or by bringing a workload back. */
const MADE_BY_STEPS = ['CustomResourceDefinition', 'Pod'];

/** What an earlier version of a chart leaves running or serving. A hook seldom makes one of these as a signal. */
const LASTING = /^(Deployment|StatefulSet|DaemonSet|CronJob|Service|Ingress|APIService|\w+WebhookConfiguration)$/;

export const facts = {
  note: 'Written by "npm run generate".',
  version,
  events: EVENTS,
  actions: Object.fromEntries(Object.entries(actions).map(([key, action]) => [key, factsOf(action)])),
  when: { permissions: LOOKUP_PERMISSIONS, notOnRollback: NO_VERSION_ON_ROLLBACK },
  reach: REACH,
  watcher: WATCHER,
  state: {
    history: historyRule('any').names?.[0],
    markers: markerRule('any').names?.[0],
    markersVersion: MARKERS.version,
    backups: backupRules('any').map(({ resource, verbs, names }) => ({ resource, verbs, names })),
  },
  shortNames: Object.fromEntries(
    BUILT_IN_TYPES.flatMap(({ resource, aliases }) => aliases.map((it) => [it, resource])),
  ),
  // The types whose absence at a render still holds in a pre hook. `lookup` needs a version that every cluster serves.
  lookupTypes: Object.fromEntries(
    BUILT_IN_TYPES.filter(({ kind, version }) => version !== '?' && !MADE_BY_STEPS.includes(kind)).map((type) => [
      type.resource,
      { apiVersion: apiVersionOf(type), kind: type.kind },
    ]),
  ),
  lastingTypes: BUILT_IN_TYPES.flatMap(({ kind, resource }) => (LASTING.test(kind) ? resource : [])),
  pausable: PAUSABLE,
  unscalable: BUILT_IN_TYPES.flatMap(({ resource, scalable }) => (scalable ? [] : resource)),
  namespaced: Object.fromEntries(BUILT_IN_TYPES.map(({ resource, namespaced }) => [resource, namespaced])),
};
