export const EVENTS = [
  'pre-install',
  'post-install',
  'pre-upgrade',
  'post-upgrade',
  'pre-rollback',
  'post-rollback',
  'pre-delete',
  'post-delete',
  'rollout',
  'failure',
] as const;

export type HookEvent = (typeof EVENTS)[number];

export const isRollback = (event?: HookEvent): boolean => event === 'pre-rollback' || event === 'post-rollback';
export const isDelete = (event?: HookEvent): boolean => event === 'pre-delete' || event === 'post-delete';
