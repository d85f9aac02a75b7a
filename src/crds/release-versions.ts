// Which API versions of a type a Helm release's manifest has, by its records.

import { findDeployed, findHead, findOwn } from '../helm/history.ts';
import { isSameRelease, type Release } from '../helm/marks.ts';
import type { Storage } from '../helm/storage.ts';
import { isPending, releaseStore } from '../helm/store.ts';
import type { Reader } from '../kube/client.ts';
import { hasStatus } from '../kube/status.ts';
import type { DefinitionSpec } from '../resources/definition.ts';
import { Refusal } from '../util/errors.ts';

/** The run's own release, where the step may read its records by name. */
export interface OwnRecords {
  release: Release;
  storage: Storage;
}

/** The documents that Helm has applied, or is about to. Undefined without a record. */
async function documentsOf(reader: Reader, release: Release, own?: OwnRecords): Promise<string[] | undefined> {
  const { name, namespace } = release;
  const isOwn = own && isSameRelease(release, own.release);
  if (!namespace || !(isOwn || (await reader.may({ resource: 'secrets', verb: 'list', namespace })))) return undefined;
  const store = releaseStore(reader, isOwn ? own.storage : { release: name, namespace });
  const head = await (isOwn ? findOwn : findHead)(store);
  if (!head) return undefined;
  const { newest } = head;
  if (newest.status === 'uninstalled') return [];
  const deployed = newest.status === 'deployed' ? [] : await findDeployed(store, head);
  const documents: string[] = [];
  for (const revision of deployed.length === 0 || isPending(newest) ? [newest, ...deployed] : deployed)
    documents.push(...(await store.read(revision)).documents());
  return documents;
}

/** It goes by the text, so a document that Helm reads and chartsweep cannot still counts. Undefined if it is not known. */
export async function versionsInManifest(
  reader: Reader,
  release: Release,
  { group, names }: DefinitionSpec,
  own?: OwnRecords,
): Promise<string[] | undefined> {
  const documents = await documentsOf(reader, release, own).catch((error: unknown) => {
    if (!(error instanceof Refusal) && !hasStatus(error, 403)) throw error;
  });
  const field = (key: string, value: string): RegExp => new RegExp(`\\b${key}["']?:\\s*["']?${value}`, 'g');
  const [kind, apiVersion] = [
    field('kind', `${names.kind}\\b`),
    field('apiVersion', `${group.replaceAll('.', '\\.')}/([-\\w]+)`),
  ];
  return documents
    ?.filter((text) => text.search(kind) >= 0)
    .flatMap((text) => [...text.matchAll(apiVersion)].map(([, version = '']) => version));
}
