import { applyCRDs } from './apply-crds.ts';
import { deleteObjects } from './delete.ts';
import { deleteWebhookConfigurations } from './delete-webhook-configurations.ts';
import { fail } from './fail.ts';
import { hold } from './hold.ts';
import { migrateStoredVersions } from './migrate-stored-versions.ts';
import { patch } from './patch.ts';
import { prune } from './prune/index.ts';
import { recreate } from './recreate/index.ts';
import { restart } from './restart.ts';
import { restore } from './restore.ts';
import { scaleDown } from './scale-down.ts';
import { setMetadata } from './set-metadata.ts';
import { unstick } from './unstick.ts';
import { wait } from './wait.ts';

/** Every action, by its key in a step. */
export const ACTIONS = {
  deleteWebhookConfigurations,
  scaleDown,
  hold,
  restore,
  prune,
  recreate,
  unstick,
  delete: deleteObjects,
  wait,
  setMetadata,
  patch,
  restart,
  fail,
  applyCRDs,
  migrateStoredVersions,
};
