import type { Guard } from './guard.ts';

function isProtected(namespace: string, patterns: readonly string[]): boolean {
  return ['kube-*', ...patterns].some((it) =>
    it.endsWith('*') ? namespace.startsWith(it.slice(0, -1)) : namespace === it,
  );
}

export const protectedNamespace: Guard = ({ type, object: { metadata }, found = {} }, { protectedNamespaces }) => {
  const isNamespace = type.resource === 'namespaces';
  const namespace = isNamespace ? metadata.name : metadata.namespace;
  if (!namespace || !isProtected(namespace, protectedNamespaces)) return undefined;
  const reason = 'protected-namespace';
  if (isNamespace ? !found.byName : found.acrossNamespaces) {
    return {
      outcome: 'kept',
      reason,
      message: `${namespace} is protected; to include it, give it a step that names it`,
    };
  }
  if (!found.byAll) return undefined;
  return {
    outcome: 'refused',
    reason,
    message: `${namespace} is protected from "all: true". Select by names, selector or release.`,
  };
};
