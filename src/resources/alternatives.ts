// Fields of which an object may have only one, such as a probe's handlers.

import type { FieldSet } from '../kube/managed-fields.ts';
import { isTree, valueAt } from '../util/paths.ts';

const HANDLERS = /^(exec|httpGet|tcpSocket|grpc|sleep)$/;
const BACKENDS = /^(service|resource)$/;
/** Not alternatives, but `rollingUpdate` goes with only one type. */
const STRATEGY = /^(type|rollingUpdate)$/;

/** By the key of the map that has them, or of the list whose items do. */
const ALTERNATIVES = new Map<string, RegExp>(
  Object.entries({
    livenessProbe: HANDLERS,
    readinessProbe: HANDLERS,
    startupProbe: HANDLERS,
    postStart: HANDLERS,
    preStop: HANDLERS,
    env: /^value(From)?$/,
    valueFrom: /Ref$/,
    volumes: /^(?!name$)/,
    spec: /^(minAvailable|maxUnavailable)$/,
    backend: BACKENDS,
    defaultBackend: BACKENDS,
    port: /^(name|number)$/,
    strategy: STRATEGY,
    updateStrategy: STRATEGY,
  }),
);

/** The paths of the fields in `before` that have made way for an alternative in `after`. */
export function replacedIn(before: unknown, after: unknown, path: string[] = [], parent = ''): string[][] {
  if (!isTree(before) || !isTree(after) || before === after) return [];
  if (Array.isArray(before)) {
    const keys = before.map((item, index) => String(item?.name ?? index));
    return keys.flatMap((key, index) => replacedIn(before[index], valueAt(after, [key]), [...path, key], parent));
  }
  const isMember = (key: string): boolean => ALTERNATIVES.get(parent)?.test(key) ?? false;
  const hasOther = Object.keys(after).some(
    (key) => isMember(key) && JSON.stringify(after[key]) !== JSON.stringify(before[key]),
  );
  return Object.keys(before).flatMap((key) =>
    hasOther && isMember(key) && !(key in after)
      ? [[...path, key]]
      : replacedIn(before[key], after[key], [...path, key], key),
  );
}

/**
 * An applier's `earlier` fields, with the alternatives that a patch has put in place of one of them. Its next apply
 * then removes those as it puts its own back. `left` is what the patch has left it, and `taken` what the patch wrote.
 */
export function withAlternatives(earlier: FieldSet, left: FieldSet = {}, taken: FieldSet = {}, parent = ''): FieldSet {
  const isMember = (key: string): boolean =>
    key.startsWith('f:') && (ALTERNATIVES.get(parent)?.test(key.slice(2)) ?? false);
  const hasLostOne = Object.keys(earlier).some((key) => isMember(key) && !left[key]);
  const own = Object.entries(earlier).map(([key, child]) => [
    key,
    taken[key] ? withAlternatives(child, left[key], taken[key], key.startsWith('f:') ? key.slice(2) : parent) : child,
  ]);
  return Object.fromEntries([...Object.entries(taken).filter(([key]) => hasLostOne && isMember(key)), ...own]);
}
