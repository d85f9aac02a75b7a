// What the deployer itself does to the cluster between chartsweep's Jobs.

import { randomUUID } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import { wantedOf } from '../crds/definitions.ts';
import type { Rendered } from '../helm/manifest.ts';
import { isHelm, marksOf, type Release } from '../helm/marks.ts';
import { groupOfRendered } from '../helm/rendered.ts';
import { findBuiltIn, STATEFUL_SETS } from '../kube/built-in.ts';
import { idOf, type KubeObject, type ManagedFields, type Ref, type ResourceType } from '../kube/objects.ts';
import { type OverlayEntry, typeDefinedBy } from '../kube/overlay.ts';
import { type Definition, storageVersionOf } from '../resources/definition.ts';
import { kindOf } from '../resources/index.ts';
import { valueAt, withValue } from '../util/paths.ts';
import { merge } from './merge.ts';

const COUNT = ['spec', 'replicas'];

export const refOfRendered = (object: Rendered, home: string): Required<Ref> => ({
  group: groupOfRendered(object),
  kind: object.kind,
  namespace: object.metadata.namespace ?? home,
  name: object.metadata.name,
});

/** What is sent of a rendered object. A Secret's content goes no further than this. */
function sent({ status: _, ...object }: Rendered, type: ResourceType, release?: Required<Release>): KubeObject {
  const { labels, annotations, finalizers, ownerReferences } = object.metadata;
  const marks = release && marksOf(release);
  const metadata = {
    labels: { ...labels, ...marks?.labels },
    annotations: { ...annotations, ...marks?.annotations },
    finalizers,
    ownerReferences,
  };
  return { ...(kindOf(type).secret ? {} : object), metadata } as KubeObject;
}

/** A patch takes the count only if it changes it. */
function helmsEntry(live: KubeObject | undefined, next: KubeObject, serverSide: boolean): ManagedFields {
  const annotations = Object.fromEntries(Object.keys(next.metadata.annotations ?? {}).map((key) => [`f:${key}`, {}]));
  const wanted = valueAt(next, COUNT);
  const count = typeof wanted === 'number' &&
    (serverSide || wanted !== valueAt(live, COUNT)) && { 'f:spec': { 'f:replicas': {} } };
  return { manager: 'helm', fieldsV1: { 'f:metadata': { 'f:annotations': annotations }, ...count } };
}

/** The status of an object that has changed is not known. But a StatefulSet's pods are then known to be outdated. */
function withStatus(type: ResourceType, object: KubeObject, changed: (...path: string[]) => boolean): KubeObject {
  const generation = (object.metadata.generation ?? 0) + 1;
  if (!changed('spec')) return object;
  const outdated = withValue(object, ['metadata', 'generation'], generation);
  if (type.resource !== STATEFUL_SETS) return outdated;
  const update = changed('spec', 'template') && { updateRevision: 'the new one', updatedReplicas: 0 };
  return { ...outdated, status: { ...(object.status as object), observedGeneration: generation, ...update } };
}

/** A CRD as the server would hold it, which establishes a new one at once. */
function established(definition: Definition): KubeObject {
  const { spec, status } = definition;
  const storedVersions = [...new Set([...(status?.storedVersions ?? []), storageVersionOf(spec)])];
  const conditions = [{ type: 'Established', status: 'True' }];
  return { ...definition, spec: wantedOf(definition).spec, status: { conditions, ...status, storedVersions } };
}

function applied(type: ResourceType, live: KubeObject, old: KubeObject | undefined, next: KubeObject): KubeObject {
  const entries = live.metadata.managedFields ?? [];
  const isBuiltIn = Boolean(findBuiltIn(type.resource));
  const onlyChanges = !isBuiltIn && entries.some((it) => isHelm(it) && it.operation === 'Update');
  let object = merge(live, old, next, onlyChanges) as KubeObject;
  if (typeDefinedBy(object)) return established(object as Definition);
  if (isBuiltIn && type.scalable) object = withValue(object, COUNT, valueAt(object, COUNT) ?? 1);
  const differ = (a: unknown, b: unknown, path: string[]): boolean =>
    !isDeepStrictEqual(valueAt(a, path), valueAt(b, path));
  // The server respells some values, so an object differs from its manifest even when nothing has changed.
  const changed = (...path: string[]): boolean =>
    differ(live, object, path) && (differ(old, next, path) || (path.length === 1 && differ(live, object, COUNT)));
  return withStatus(type, object, changed);
}

interface Applying {
  namespace: string;
  /** Whose marks the objects get, if any. */
  release?: Required<Release>;
  /** What was rendered last time. */
  before?: Rendered[];
  serverSide?: boolean;
}

export function apply(
  objects: Rendered[],
  { namespace, release, before = [], serverSide = false }: Applying,
): OverlayEntry[] {
  const earlier = new Map(before.map((object) => [idOf(refOfRendered(object, namespace)), object]));
  const creationTimestamp = new Date().toISOString();
  return objects.map((object) => {
    const [ref, uid] = [refOfRendered(object, namespace), randomUUID()];
    const old = earlier.get(idOf(ref));
    function after(live: KubeObject | undefined, type: ResourceType): KubeObject {
      const next = sent(object, type, release);
      const place = { name: ref.name, namespace: type.namespaced ? ref.namespace : undefined };
      const blank = { metadata: { ...place, uid, resourceVersion: uid, creationTimestamp } };
      const result = applied(type, live ?? blank, live && old && sent(old, type, release), next);
      const entries = [
        ...(result.metadata.managedFields ?? []),
        ...(release ? [helmsEntry(live, next, serverSide)] : []),
      ];
      return withValue(result, ['metadata', 'managedFields'], entries);
    }
    return { ...ref, after, setsLabels: true, defines: typeDefinedBy(object) };
  });
}

/** An install creates what is in `crds/` if it is missing. */
export const createIfAbsent = (objects: Rendered[], namespace: string): OverlayEntry[] =>
  apply(objects, { namespace }).map((entry) => ({ ...entry, after: (live, type) => live ?? entry.after(live, type) }));

const FINISHED = { succeeded: 1, conditions: [{ type: 'Complete', status: 'True' }] };

/** A hook of the chart's own, once it has passed. */
export const runHook = (object: Rendered, namespace: string): OverlayEntry[] =>
  apply([object], { namespace }).map((entry) => ({
    ...entry,
    ignoresLive: true,
    after: (_, type) => ({
      ...(entry.after(undefined, type) as KubeObject),
      ...(object.kind === 'Job' && { status: FINISHED }),
    }),
  }));

export const isKept = ({ metadata }: KubeObject): boolean =>
  metadata.annotations?.['helm.sh/resource-policy']?.trim().toLowerCase() === 'keep';

export const remove = (objects: Rendered[], namespace: string, stays?: (live: KubeObject) => boolean): OverlayEntry[] =>
  objects.map((object) => ({
    ...refOfRendered(object, namespace),
    after: (live) => (live && stays?.(live) ? live : undefined),
  }));
