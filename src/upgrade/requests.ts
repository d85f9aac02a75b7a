// Helm's requests for one object, sent as dry runs.
import type { Rendered } from '../helm/manifest.ts';
import type { Reader } from '../kube/client.ts';
import type { DryRun } from '../kube/dry-run.ts';
import type { KubeObject } from '../kube/objects.ts';
import type { Address } from '../kube/paths.ts';
import { ApiError, hasStatus } from '../kube/status.ts';
import { mergePatch } from '../util/values.ts';
import { isNative } from './sent.ts';
import { type OpenApi, strategicPatch } from './strategic-patch.ts';

/** One object, with what Helm would send of it. */
export interface Sending {
  reader: Reader;
  address: Address;
  manager: string;
  body: Rendered;
}

/** The object as the server would store it, or why it would not. */
export type Answer = KubeObject | ApiError;

function send({ reader, address, manager }: Sending, write: Omit<DryRun, 'manager'>): Promise<Answer> {
  return reader.dryRun(address, { ...write, manager }).catch((error: unknown) => {
    if (error instanceof ApiError) return error;
    throw error;
  });
}

export const create = (sending: Sending, strict = false): Promise<Answer> =>
  send(sending, { verb: 'create', body: sending.body, strict });

export const apply = (sending: Sending, force = false): Promise<Answer> =>
  send(sending, { verb: 'apply', body: sending.body, force, strict: true });

export const remove = (sending: Sending): Promise<Answer> => send(sending, { verb: 'delete' });

/** Helm reads the object's version just before it writes, so a write since the forecast's own read is no conflict. */
export async function replace(sending: Sending, live: KubeObject, tries = 5): Promise<Answer> {
  const { reader, address, body } = sending;
  const metadata = { ...body.metadata, resourceVersion: live.metadata.resourceVersion };
  const answer = await send(sending, { verb: 'replace', body: { ...body, metadata } });
  const latest = tries > 1 && hasStatus(answer, 409) && (await reader.get(address, { metadataOnly: true }));
  return latest ? replace(sending, latest, tries - 1) : answer;
}

/** Takes an object from one content to another. */
export const patchBetween = (sending: Sending, from: object, to: object): Promise<Answer> =>
  send(sending, { verb: 'merge', body: mergePatch(from, to) ?? {} });

/** Helm's client-side update. Of a custom resource it sends only what the chart has changed. */
export async function patch(sending: Sending, live: KubeObject, before: object): Promise<Answer> {
  const {
    reader,
    address: { type },
    body: next,
  } = sending;
  const [verb, body] = isNative(type)
    ? (['strategic', strategicPatch({ live, before, next }, type.kind, await reader.openApi<OpenApi>(type))] as const)
    : (['merge', mergePatch(before, next) ?? {}] as const);
  return Object.keys(body).length > 0 ? send(sending, { verb, body }) : live;
}
