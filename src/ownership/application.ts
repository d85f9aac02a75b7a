import { instanceOf } from './release.ts';
import { ARGO_CD_LABEL, applicationOf, type Typed } from './trackers.ts';

/** A key that is the same for all objects of one Argo CD Application, by whichever mark that Argo CD tracks. */
export const applicationKey = (target: Typed): string | undefined =>
  applicationOf(target)?.title ?? target.object.metadata.labels?.[ARGO_CD_LABEL] ?? instanceOf(target.object);
