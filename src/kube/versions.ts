// Which version of a custom resource to read and write. The server drops every field that a request's version lacks, on
// any write: also one to the metadata or to `/scale`, and a deletion that a finalizer holds up. The storage version
// loses nothing. But a plan's pointers are written for the preferred version, whose fields a conversion webhook may
// have renamed. A namespace's account cannot read the CRD, so the two views of an object have to show which it is.

import { createHash } from 'node:crypto';
import { formatPointer, isTree } from '../util/paths.ts';
import type { ApiRequest, Send } from './api.ts';
import type { KubeObject, ResourceType } from './objects.ts';
import { collectionPath } from './paths.ts';

/** How discovery names the version that a type is stored in. */
export const storageHashOf = ({ group, kind }: Pick<ResourceType, 'group' | 'kind'>, version: string): string =>
  createHash('sha256').update(`${group}/${version}/${kind}`).digest().toString('base64', 0, 8);

export const inStorageVersion = ({ storage, ...type }: ResourceType): ResourceType => ({ ...type, ...storage });

export const hasTwoViews = ({ storage, version }: ResourceType): boolean =>
  storage !== undefined && storage.version !== version;

/** The pointers of what `other` has, and `view` does not have so. */
function lacking(view: unknown, other: unknown, path: string[] = []): string[] {
  if (!isTree(view) || !isTree(other)) return view === other ? [] : [formatPointer(path)];
  return Object.entries(other).flatMap(([key, value]) => lacking(view[key], value, [...path, key]));
}

/** The fields that the preferred version only leaves out. None if it has something of its own, which shows a webhook. */
export function droppedFields(preferred: KubeObject, stored: KubeObject): string[] {
  // A controller may have written the status between the two reads.
  const isSameMoment = preferred.metadata.resourceVersion === stored.metadata.resourceVersion;
  const [narrow, wide] = [preferred, stored].map(({ apiVersion: _, metadata, status, ...body }) => ({
    ...body,
    ...(isSameMoment && status !== undefined && { status }),
    metadata: { annotations: { ...metadata.annotations } },
  }));
  return lacking(wide, narrow).length > 0 ? [] : lacking(narrow, wide);
}

/** The object with all its fields, where the preferred version's pointers find them. */
export const fullerView = <T extends KubeObject>(preferred: T, stored: T | undefined): T =>
  stored && droppedFields(preferred, stored).length > 0 ? stored : preferred;

interface Page {
  object: { metadata: { resourceVersion: string }; items: KubeObject[] | null };
  text: string;
}

/** Sends the request for a page of a list in both versions, and gives the fuller view of each item. */
export function pagesInBothViews(send: Send, type: ResourceType, namespace: string | undefined): Send {
  return async <T>(request: ApiRequest): Promise<T> => {
    const preferred = await send<Page>(request);
    const query = new URLSearchParams(request.path.split('?')[1]);
    if (!query.has('continue')) {
      query.set('resourceVersion', preferred.object.metadata.resourceVersion);
      query.set('resourceVersionMatch', 'Exact');
    }
    const stored = await send<Page>({
      ...request,
      path: `${collectionPath(inStorageVersion(type), namespace)}?${query}`,
    });
    const byUid = new Map(stored.object.items?.map((item) => [item.metadata.uid, item]));
    const items = preferred.object.items?.map((item) => fullerView(item, byUid.get(item.metadata.uid)));
    return { ...preferred, object: { ...preferred.object, items } } as T;
  };
}
