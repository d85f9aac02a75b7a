// Names the fields that an update changes, and finds the fields that the server names.
import { isStoredForm } from '../util/values.ts';
import { isMapping } from '../util/yaml.ts';

export interface Field {
  /** Such as `spec.ports[0].port`. */
  path: string;
  /** In the cluster, and in the chart. A value that is absent or secret is left out. */
  from?: unknown;
  to?: unknown;
  /** The field manager that owns it. */
  manager?: string;
}

const childOf = (node: unknown, key: string): unknown => (node as Record<string, unknown> | undefined)?.[key];

/** The deepest fields that `next` gives another value than the cluster has, or drops from `before`. */
export function changedFields(live: unknown, before: unknown, next: unknown, path = '', keys: string[] = []): Field[] {
  const within = (key: string, inner: string): Field[] =>
    changedFields(childOf(live, key), childOf(before, key), childOf(next, key), inner, [...keys, key]);
  if (isMapping(live) && isMapping(next)) {
    const names = Object.keys({ ...(isMapping(before) && before), ...next });
    return names.flatMap((key) => within(key, path ? `${path}.${key}` : key));
  }
  if (Array.isArray(live) && Array.isArray(next) && live.length === next.length)
    return next.flatMap((_, index) => within(String(index), `${path}[${index}]`));
  const isSame = (next ?? undefined) === undefined ? live === undefined || !before : isStoredForm(live, next, keys);
  return isSame ? [] : [{ path, from: live, to: next ?? undefined }];
}

export const isWithin = (path: string, outer: string): boolean =>
  path === outer || path.startsWith(`${outer}.`) || path.startsWith(`${outer}[`);

/** The value at a conflict's path, such as `.spec.containers[name="web"].image`. A key may have dots of its own. */
export function valueOfConflict(node: unknown, path: string): unknown {
  if (path === '') return node;
  if (Array.isArray(node)) {
    const [selector = ''] = /^\[(?:"[^"]*"|[^\]])*\]/.exec(path) ?? [];
    const keys = [...selector.matchAll(/(\w+)=("[^"]*"|[^,\]]+)/g)];
    // A key that is left out, such as a port's protocol, has its default.
    const matches = (item: unknown): boolean =>
      keys.length > 0 && keys.every(([, key = '', value]) => (JSON.stringify(childOf(item, key)) ?? value) === value);
    return valueOfConflict(node.find(matches), path.slice(selector.length));
  }
  const keys = isMapping(node) ? Object.keys(node).filter((key) => isWithin(path, `.${key}`)) : [];
  const [key] = keys.sort((a, b) => b.length - a.length);
  return key === undefined ? undefined : valueOfConflict(childOf(node, key), path.slice(key.length + 1));
}

/** Charts put passwords in these too. */
const PRIVATE = /\.(env|args|command)\b/;

const hasPrivatePart = (value: unknown): boolean =>
  typeof value === 'object' &&
  value !== null &&
  Object.entries(value).some(([key, it]) => PRIVATE.test(`.${key}`) || hasPrivatePart(it));

/** The field, with its values only if they may be shown. */
export function shown({ from, to, ...field }: Field, isSecret: boolean): Field {
  const isPrivate = isSecret ? !['type', 'immutable'].includes(field.path) : PRIVATE.test(field.path);
  return isPrivate || hasPrivatePart([from, to]) ? field : { ...field, from, to };
}
