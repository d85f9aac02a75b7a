import { deleteObjects } from './delete.ts';
import { prune } from './prune/index.ts';
import { restore } from './scaling/restore.ts';
import { scaleDown } from './scaling/scale-down.ts';
import { setMetadata } from './set-metadata.ts';
import { unstick } from './unstick.ts';
import { wait } from './wait.ts';
import { deleteWebhookConfigurations } from './webhooks/index.ts';

/** Every action, by its key in a step. */
export const ACTIONS = {
  deleteWebhookConfigurations,
  scaleDown,
  restore,
  prune,
  unstick,
  delete: deleteObjects,
  wait,
  setMetadata,
};
