// A recording is a scene that a released program has left: its stored state, and the objects before and after its runs.
import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { gunzipSync, gzipSync } from 'node:zlib';
import { api } from './api.ts';
import type { KubeObject } from './objects.ts';
import { projectFile, projectRoot } from './process.ts';

export const RECORDINGS = 'test/fixtures/recordings';

/** The namespaces of a recording: the runs' own, and one with a shared server. */
export const RECORDED = { home: 'chartsweep-recorded-home', other: 'chartsweep-recorded-other' };

export interface Recording {
  /** The day on which it was made, as YYYY-MM-DD. */
  day: string;
  /** Each run's plan and ID, oldest first. */
  runs: { plan: object; run: string }[];
  before: KubeObject[];
  after: KubeObject[];
  state: KubeObject[];
}

/** The releases that have recorded a scene. */
export const releasesWith = (scene: string) =>
  readdirSync(join(projectRoot, RECORDINGS)).filter((release) =>
    readdirSync(join(projectRoot, RECORDINGS, release)).includes(`${scene}.json`),
  );

/** JSON in base64, or anything gzipped in base64. */
const ENCODED = /(?<=")(?:eyJ|H4sI)[\w+/]+=*(?=\\*")/g;

/** Replaces words in a text, and in every document that is encoded within it. */
function replacedIn(text: string, words: Map<string, string>): string {
  const inner = text.replace(ENCODED, (encoded) => {
    const bytes = Buffer.from(encoded, 'base64');
    const isPacked = encoded.startsWith('H4sI');
    const replaced = Buffer.from(replacedIn((isPacked ? gunzipSync(bytes) : bytes).toString(), words));
    return (isPacked ? gzipSync(replaced) : replaced).toString('base64');
  });
  return [...words].reduce((all, [from, to]) => all.replaceAll(from, to), inner);
}

async function recreate({ metadata, status: _, ...body }: KubeObject): Promise<KubeObject> {
  const { namespace, name, labels, annotations, managedFields } = metadata;
  const created = await api.create({ ...body, metadata: { namespace, name, labels, annotations } });
  // Who owns a count tells whether it is still held.
  return api.patch(created, { metadata: { managedFields: managedFields?.length ? managedFields : [{}] } });
}

/**
 * Sets a recording up in a test's own namespaces. Only the namespaces, the UIDs and the day are replaced: the day, so
 * that its backups have not expired.
 */
export async function replay(release: string, scene: string, home: string, other = home): Promise<Recording> {
  const text = projectFile(RECORDINGS, release, `${scene}.json`);
  const { day } = JSON.parse(text) as Recording;
  const yesterday = new Date(Date.now() - 86_400_000).toISOString().slice(0, 10);
  const words = new Map([
    [RECORDED.home, home],
    [RECORDED.other, other],
    [day, yesterday],
    [`${day.replaceAll('-', '')}-`, `${yesterday.replaceAll('-', '')}-`],
  ]);
  const moved = replacedIn(text, words);
  const uids = await Promise.all(
    (JSON.parse(moved) as Recording).after.map(async (object) => [
      object.metadata.uid,
      (await recreate(object)).metadata.uid,
    ]),
  );
  const recording: Recording = JSON.parse(replacedIn(moved, new Map(uids as [string, string][])));
  await Promise.all(recording.state.map(recreate));
  return recording;
}
