// What the chart's templates need to know of the program, so that none of it is typed twice.
import { DEFAULT_RESOURCES } from '../../src/actions/scaling/workloads.ts';
import { REVISIONS_BACK } from '../../src/helm/history.ts';
import { BUILT_IN_TYPES } from '../../src/kube/built-in.ts';
import { actions } from '../../src/plan/schema.ts';
import { backupRule } from '../../src/state/backups.ts';
import { historyRule } from '../../src/state/history.ts';
import { ledgerRule } from '../../src/state/holds.ts';
import { markerRule } from '../../src/state/markers.ts';
import { EVENTS } from '../../src/syntax/events.ts';

export const facts = {
  note: 'Written by "npm run generate".',
  events: EVENTS,
  actions: Object.keys(actions),
  actionsWithBackups: Object.keys(actions).filter((key) => actions[key]?.backups),
  defaultWorkloads: DEFAULT_RESOURCES,
  revisionsBack: REVISIONS_BACK,
  state: {
    history: historyRule('any').names?.[0],
    markers: markerRule('any').names?.[0],
    holds: ledgerRule('any').names?.[0],
    backups: backupRule('any').names,
  },
  namespaced: Object.fromEntries(BUILT_IN_TYPES.map(({ resource, namespaced }) => [resource, namespaced])),
};
