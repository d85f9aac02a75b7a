import type { Rule } from '../kube/access.ts';
import { SLOTS, slotName, V1_SLOTS } from '../state/backups.ts';
import { FIELD_STORE } from '../state/holds.ts';

/** What a step that saves needs in the run's namespace, besides the history. */
export const backupRules = (namespace: string): Rule[] => [
  { resource: 'secrets', verbs: ['get', 'create', 'patch', 'delete'], namespace, names: SLOTS.map(slotName) },
  { resource: 'configmaps', verbs: ['get', 'delete'], namespace, names: V1_SLOTS.map(slotName) },
  // The holds on cluster-scoped objects, which are saved as they were before.
  ...['secrets', 'configmaps'].map((resource): Rule => ({ resource, verbs: ['get'], namespace, names: [FIELD_STORE] })),
];
