import type { Reader } from '../../kube/client.ts';
import type { KubeObject } from '../../kube/objects.ts';
import { type Apply, applyVerb } from './apply.ts';
import { type Create, createVerb } from './create.ts';
import { type Delete, deleteVerb, type Finalize, finalizeVerb } from './delete.ts';
import { type Migrate, migrateVerb } from './migrate.ts';
import { type Scale, scaleVerb } from './scale.ts';
import { type SetFields, setFieldsVerb } from './set-fields.ts';
import type { WriteVerb } from './verb.ts';

export type Write = (Delete | Finalize | Scale | SetFields | Create | Apply | Migrate) & {
  /** After a conflict: the object as it is now, if the same write may be sent again with no new decision. */
  recheck?(reader: Reader): Promise<KubeObject | undefined>;
};

const VERBS = {
  delete: deleteVerb,
  finalize: finalizeVerb,
  scale: scaleVerb,
  set: setFieldsVerb,
  create: createVerb,
  apply: applyVerb,
  migrate: migrateVerb,
};

export const verbOf = ({ verb }: Write): WriteVerb<Write> => VERBS[verb] as WriteVerb<Write>;
