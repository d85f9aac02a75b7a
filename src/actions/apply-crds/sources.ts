// Where a step's files come from: paths, or the chart in Helm's record.
import { createReadStream } from 'node:fs';
import { buffer } from 'node:stream/consumers';
import type { Context } from '../../change/change.ts';
import { type File, MAX_BYTES } from '../../crds/files.ts';
import { findOwn } from '../../helm/history.ts';
import { type ReleaseFields, storageOf } from '../../helm/storage.ts';
import { releaseStore } from '../../helm/store.ts';
import { codeOf, messageOf, Refusal } from '../../util/errors.ts';

export interface Source {
  files: File[];
  /** What it is, for a message. */
  inWords: string;
}

const CAUSES: Record<string, string> = {
  ENOENT: 'there is no such file',
  EISDIR: 'it is a directory. Name each of its files',
};

/** One byte more than the limit is enough to refuse a file, however long it is. */
const readStart = (path: string): Promise<Buffer> => buffer(createReadStream(path, { end: MAX_BYTES }));

export function mounted(paths: string[], { readFile = readStart }: Context): Source {
  const files = paths.map((name) => ({
    name,
    read: () =>
      readFile(name).catch((error: unknown) => {
        throw new SyntaxError(CAUSES[codeOf(error) ?? ''] ?? messageOf(error));
      }),
  }));
  return { files, inWords: "The step's files have" };
}

/** Those that Helm installs. */
const CRD_FILE = /^crds\/.*\.([yY][aA]?[mM][lL]|[jJ][sS][oO][nN])$/;

/** A rollback's record has the chart of its target. */
export async function recorded(spec: ReleaseFields, context: Context): Promise<Source> {
  const storage = storageOf(spec, context);
  const store = releaseStore(context.reader, storage, 'empty');
  const own = (await findOwn(store))?.newest;
  const revision = own?.number ?? storage.revision;
  const files = own && (await store.read(own)).files().filter(({ name }) => CRD_FILE.test(name));
  if (!files) {
    throw new Refusal(
      'empty',
      `Namespace ${storage.namespace} has no Helm record of release ${storage.release}${revision ? `, revision ${revision}` : ''}. ` +
        'If the records are elsewhere, set "storageNamespace" or "driver". Without Helm, give the step "files".',
    );
  }
  return {
    files: files.map(({ name, data }) => ({ name, read: async () => Buffer.from(data ?? '', 'base64') })),
    inWords: `Helm records only the top chart's crds/, and a subchart's must come through chartsweep.jobs. Revision ${revision} has`,
  };
}
