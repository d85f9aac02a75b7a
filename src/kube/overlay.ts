// A reader that shows the cluster with some objects made, changed or removed. It reads only what it is asked for.
import type { V1CustomResourceDefinitionSpec } from '@kubernetes/client-node';
import { valueAt } from '../util/paths.ts';
import { labelMatcher } from '../util/selector.ts';
import type { GetOptions, Reader } from './client.ts';
import { groupBy } from './concurrently.ts';
import { type DeletedOwner, withoutOwners } from './deleted-owners.ts';
import type { ListOptions } from './listing.ts';
import { idOf, type KubeObject, type Ref, type ResourceType } from './objects.ts';
import type { Address } from './paths.ts';

/** What becomes of one object. The namespace is ignored if its type has none. */
export interface OverlayEntry extends Ref {
  after(live: KubeObject | undefined, type: ResourceType): KubeObject | undefined;
  /** What is there now makes no difference, so it is not read. */
  ignoresLive?: boolean;
  /** It may bring the object into a selection by labels. */
  setsLabels?: boolean;
  /** The type that the object defines, if it is a CRD. */
  defines?: ResourceType;
  deleted?: DeletedOwner;
}

export function typeDefinedBy({ kind, spec }: KubeObject): ResourceType | undefined {
  const { group, names, scope, versions } = (spec ?? {}) as Partial<V1CustomResourceDefinitionSpec>;
  const version = Array.isArray(versions) ? versions.find((it) => it?.served) : undefined;
  if (kind !== 'CustomResourceDefinition' || !group || !names?.kind || !version) return undefined;
  return {
    resource: `${names.plural}.${group}`,
    plural: names.plural,
    group,
    version: version.name,
    kind: names.kind,
    namespaced: scope === 'Namespaced',
    scalable: Boolean(version.subresources?.scale),
  };
}

function hasFields(object: KubeObject, selector = ''): boolean {
  return [...selector.matchAll(/([\w.]+)(!?)==?((?:\\.|[^,])*)/g)].every(
    ([, path = '', not, value = '']) =>
      (String(valueAt(object, path.split('.')) ?? '') === value.replace(/\\(.)/g, '$1')) !== Boolean(not),
  );
}

/** Several entries for one object take effect in their order. */
export function withOverlay<R extends Reader>(base: R, overlay: OverlayEntry[]): R {
  if (overlay.length === 0) return base;
  const reader = withoutOwners(
    base,
    overlay.flatMap(({ deleted }) => deleted ?? []),
  );
  const defined = overlay.flatMap(({ defines }) => defines ?? []);
  const byKind = groupBy(overlay, ({ group, kind }) => `${group}/${kind}`);
  const indexes = new Map<string, Map<string, [OverlayEntry, ...OverlayEntry[]]>>();

  const keyOf = (type: ResourceType, { namespace, name }: Pick<Ref, 'namespace' | 'name'>): string =>
    idOf({ ...type, namespace: type.namespaced ? namespace : undefined, name });

  /** Made on first use, since only the type says whether an entry's namespace counts. */
  function indexOf(type: ResourceType): Map<string, [OverlayEntry, ...OverlayEntry[]]> {
    const kind = `${type.group}/${type.kind}`;
    const index = indexes.get(kind) ?? groupBy(byKind.get(kind) ?? [], (entry) => keyOf(type, entry));
    indexes.set(kind, index);
    return index;
  }

  const entriesAt = (address: Address): OverlayEntry[] | undefined =>
    indexOf(address.type).get(keyOf(address.type, address));

  function shown(entries: OverlayEntry[], live: KubeObject | undefined, type: ResourceType, metadataOnly?: boolean) {
    const object = entries.reduce((before, entry) => entry.after(before, type), live);
    return object && metadataOnly ? { metadata: object.metadata } : object;
  }

  async function get<T extends KubeObject>(address: Address, options?: GetOptions): Promise<T | undefined> {
    const entries = entriesAt(address);
    const live = entries?.some((it) => it.ignoresLive) ? undefined : await reader.get<T>(address, options);
    return entries ? (shown(entries, live, address.type, options?.metadataOnly) as T | undefined) : live;
  }

  async function list<T extends KubeObject, P>(
    type: ResourceType,
    options: ListOptions,
    pick: (item: T) => P | undefined,
  ): Promise<P[]> {
    const { namespace, labels, fields, metadataOnly } = options;
    const isInScope = ([entry]: OverlayEntry[]): boolean =>
      !type.namespaced || namespace === undefined || entry?.namespace === namespace;
    const unseen = new Set<OverlayEntry[]>([...indexOf(type).values()].filter(isInScope));
    const hasLabels = labelMatcher(labels);
    const consider = (object: KubeObject | undefined): P | undefined =>
      object && hasLabels(object.metadata.labels) ? pick(object as T) : undefined;
    // The server would filter by the labels of today.
    const isRelabelled = [...unseen].flat().some((it) => it.setsLabels);
    const listed = await reader.list(type, isRelabelled ? { ...options, labels: undefined } : options, (item: T) => {
      const entries = entriesAt({ type, namespace: item.metadata.namespace, name: item.metadata.name });
      if (!entries) return isRelabelled ? consider(item) : pick(item);
      unseen.delete(entries);
      return consider(shown(entries, item, type, metadataOnly));
    });
    const created = [...unseen].map((entries) => shown(entries, undefined, type, metadataOnly));
    const picked = created.map((object) => (object && hasFields(object, fields) ? consider(object) : undefined));
    return listed.concat(picked.filter((it) => it !== undefined));
  }

  return {
    ...reader,
    get,
    list,
    async getWithText(address) {
      if (!entriesAt(address)) return reader.getWithText(address);
      const object = await get(address);
      return object && { object, text: JSON.stringify(object) };
    },
    type: async (resource) => (await reader.type(resource)) ?? defined.find((it) => it.resource === resource),
    typeOfKind: async (group, kind) =>
      (await reader.typeOfKind(group, kind)) ?? defined.find((it) => it.group === group && it.kind === kind),
  };
}
