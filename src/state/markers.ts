// The markers of `once` steps: which have succeeded, and which run is performing one now.

import * as v from 'valibot';
import type { Rule } from '../kube/access.ts';
import type { Client, Reader } from '../kube/client.ts';
import { type Format, load, type Stored, storeRule, update } from './store.ts';

const successSchema = v.object({
  key: v.string(),
  run: v.string(),
  at: v.string(),
  /** The hold stores in which the step took holds. While this is set, the success counts only as long as those holds stand. */
  held: v.optional(v.array(v.string())),
  /** The copy of the chart that ran it. */
  copy: v.optional(v.string()),
  /** When the release was installed, as Helm's record has it. */
  install: v.optional(v.string()),
  /** The newest of Helm's records in whose hook it counted. By this the chart tells that it is of the present install. */
  record: v.optional(v.object({ revision: v.number(), uid: v.string() })),
});

const markerSchema = v.object({
  plan: v.string(),
  step: v.string(),
  /** The step's last verified success. */
  done: v.optional(successSchema),
  /** The successes of other plans that have the same name and step, newest first. */
  others: v.optional(v.array(successSchema)),
  /** The run that is performing the step. It raises `beat` for as long as it lives. */
  lease: v.optional(v.object({ run: v.string(), beat: v.number() })),
});

export type Success = v.InferOutput<typeof successSchema>;
export type Marker = v.InferOutput<typeof markerSchema>;
export type SuccessFilter = (marker: Marker, success: Success) => boolean;
type MarkerId = Pick<Marker, 'plan' | 'step'>;
export type Markers = Stored<{ markers: Marker[] }>;

const NAME = 'chartsweep-once';

export const MARKERS: Format<Markers['content']> = {
  kind: 'Markers',
  medium: 'ConfigMap',
  version: 3,
  oldestVersion: 1,
  schema: v.object({ markers: v.array(markerSchema) }),
  empty: { markers: [] },
};

export const markerRule = (namespace: string): Rule => storeRule(namespace, [NAME]);

export const loadMarkers = (reader: Reader, namespace: string): Promise<Markers> =>
  load(reader, MARKERS, namespace, NAME);

export function findMarker({ markers }: Markers['content'], { plan, step }: MarkerId): Marker | undefined {
  return markers.find((marker) => marker.plan === plan && marker.step === step);
}

export const successesOf = ({ done, others = [] }: Marker): Success[] => (done ? [done, ...others] : []);

export function withSuccesses(marker: Marker, [done, ...others]: Success[]): Marker {
  return { ...marker, done, others: others.length > 0 ? others : undefined };
}

const isInUse = ({ done, lease }: Marker): boolean => Boolean(done || lease);

/** Edits one marker, and gives it as it then stands. `edit` returns undefined to leave it. */
export async function updateMarker(
  client: Client,
  namespace: string,
  id: MarkerId,
  edit: (marker: Marker) => Marker | undefined,
): Promise<Marker> {
  const { content } = await update(client, MARKERS, await loadMarkers(client, namespace), (current) => {
    const old = findMarker(current, id);
    const edited = edit(old ?? id);
    return edited && { markers: [...current.markers.filter((marker) => marker !== old), edited].filter(isInUse) };
  });
  return findMarker(content, id) ?? id;
}

/** Replaces or drops each success that matches, and gives the markers that had one. */
export async function editSuccesses(
  client: Client,
  namespace: string,
  match: SuccessFilter,
  edit: (success: Success) => Success[],
): Promise<Marker[]> {
  const stored = await loadMarkers(client, namespace);
  const chosen = (marker: Marker): boolean => successesOf(marker).some((it) => match(marker, it));
  const edited = (marker: Marker): Marker =>
    withSuccesses(
      marker,
      successesOf(marker).flatMap((it) => (match(marker, it) ? edit(it) : it)),
    );
  await update(client, MARKERS, stored, ({ markers }) =>
    markers.some(chosen) ? { markers: markers.map(edited).filter(isInUse) } : undefined,
  );
  return stored.content.markers.filter(chosen);
}

/** Forgets the successes that match, and gives their markers. A lease is left to its run. */
export const clearMarkers = (client: Client, namespace: string, match: SuccessFilter): Promise<Marker[]> =>
  editSuccesses(client, namespace, match, () => []);

/** Makes the successes that match final, whatever becomes of their holds. */
export async function confirmMarkers(client: Client, namespace: string, match: SuccessFilter): Promise<void> {
  const provisional: SuccessFilter = (marker, success) => success.held !== undefined && match(marker, success);
  await editSuccesses(client, namespace, provisional, (success) => [{ ...success, held: undefined }]);
}
