// A reader that shows the cluster with some objects made, changed or removed. It reads only what it is asked for.
import type { V1CustomResourceDefinitionSpec } from '@kubernetes/client-node';
import { valueAt } from '../util/paths.ts';
import { labelMatcher } from '../util/selector.ts';
import type { GetOptions, Reader } from './client.ts';
import { concurrently, groupBy } from './concurrently.ts';
import type { ListOptions } from './listing.ts';
import type { KubeObject, Ref, ResourceType } from './objects.ts';
import type { Address } from './paths.ts';

/** What becomes of one object. The namespace is ignored if its type has none. */
export interface OverlayEntry extends Required<Ref> {
  after(live: KubeObject | undefined, type: ResourceType): KubeObject | undefined;
  /** What is there now makes no difference, so it is not read. */
  whatever?: boolean;
  /** The type that the object defines, if it is a CRD. */
  defines?: ResourceType;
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

/** Of two fates of one object, the later counts. */
export function withOverlay(fates: OverlayEntry[]): (reader: Reader) => Reader {
  const byName = groupBy(fates, ({ group, kind, name }) => `${group}/${kind}/${name}`);
  const defined = fates.flatMap(({ defines }) => defines ?? []);
  const isIn = (fate: OverlayEntry, { namespaced }: ResourceType, namespace?: string): boolean =>
    !namespaced || namespace === undefined || fate.namespace === namespace;
  const fateOf = ({ type, namespace, name }: Address): OverlayEntry | undefined =>
    byName.get(`${type.group}/${type.kind}/${name}`)?.findLast((it) => isIn(it, type, namespace));
  function shown(fate: OverlayEntry, live: KubeObject | undefined, type: ResourceType, metadataOnly?: boolean) {
    const object = fate.after(live, type);
    return object && metadataOnly ? { metadata: object.metadata } : object;
  }

  return (reader) => {
    async function get<T extends KubeObject>(address: Address, options?: GetOptions): Promise<T | undefined> {
      const fate = fateOf(address);
      const live = fate?.whatever ? undefined : await reader.get<T>(address, options);
      return fate ? (shown(fate, live, address.type, options?.metadataOnly) as T | undefined) : live;
    }

    async function list<T extends KubeObject, R>(
      type: ResourceType,
      options: ListOptions,
      pick: (item: T) => R | undefined,
    ): Promise<R[]> {
      const { namespace, labels, fields, metadataOnly } = options;
      const hasLabels = labelMatcher(labels);
      const consider = (object: KubeObject | undefined): R | undefined =>
        object && hasLabels(object.metadata.labels) ? pick(object as T) : undefined;
      const unseen = new Set(
        fates.filter((it) => it.group === type.group && it.kind === type.kind && isIn(it, type, namespace)),
      );
      const listed = await reader.list(type, options, (item: T) => {
        const fate = fateOf({ type, namespace: item.metadata.namespace, name: item.metadata.name });
        if (!fate) return pick(item);
        unseen.delete(fate);
        return consider(shown(fate, item, type, metadataOnly));
      });
      // The rest are new, or the server's filter has left them out by what they are now.
      const others = await concurrently(unseen, async (fate) => {
        const address = { type, namespace: type.namespaced ? fate.namespace : undefined, name: fate.name };
        if (fateOf(address) !== fate || !fate.after(undefined, type)) return [];
        const object = labels || fields ? await get(address, options) : shown(fate, undefined, type, metadataOnly);
        const picked = object && hasFields(object, fields) ? consider(object) : undefined;
        return picked === undefined ? [] : [picked];
      });
      return listed.concat(...others);
    }

    return {
      ...reader,
      get,
      list,
      async getWithText(address) {
        if (!fateOf(address)) return reader.getWithText(address);
        const object = await get(address);
        return object && { object, text: JSON.stringify(object) };
      },
      type: async (resource) => (await reader.type(resource)) ?? defined.find((it) => it.resource === resource),
      typeOfKind: async (group, kind) =>
        (await reader.typeOfKind(group, kind)) ?? defined.find((it) => it.group === group && it.kind === kind),
    };
  };
}
