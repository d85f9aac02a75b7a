// The guards for objects that are not the step's to take: marked, protected, or someone else's.

import { refOfTarget } from '../change/builders.ts';
import type { Change } from '../change/change.ts';
import { isMetadata } from '../change/metadata.ts';
import { isRecord } from '../helm/storage.ts';
import { controllerOf, describe } from '../kube/objects.ts';
import { isChartsweep, keepMarkOn, OWN_MARK } from '../ownership/keep-marks.ts';
import { parseSelector } from '../util/selector.ts';
import { type Guard, kept, refused, waiver } from './guard.ts';

export const keep: Guard = ({ object, op, found, write }) => {
  // A mark is itself metadata, which a step must be able to change.
  const editsBody = write?.verb === 'apply' || (write?.verb === 'set' && !write.fields.every(isMetadata));
  if (op === 'edit' && !editsBody) return undefined;
  const mark = keepMarkOn(object, {
    ownOnly: (found?.byName && !found.pinned) || op === 'edit',
    scaling: op === 'hold',
  });
  if (!mark) return undefined;
  const next = mark.startsWith(OWN_MARK.key) ? 'remove the mark' : 'remove the mark, or list the object in "names"';
  return kept('keep', `marked ${mark}; to include it, ${next}`, { surprising: op !== 'delete' });
};

/**
 * A change that goes with another is judged with it, and neither is made without the other. It is an edit in the same
 * namespace, to an object that the step's selection did not choose, so only chartsweep's own mark speaks against it.
 */
export const companion: Guard = ({ first, op }, policy) => {
  const veto = first && keep({ ...first, op, found: { byName: true } } as Change, policy);
  if (!veto) return undefined;
  return { ...veto, message: `its ${describe(refOfTarget(first))} would have to change, and is ${veto.message}` };
};

const HOOK_ANNOTATIONS = ['helm.sh/hook', 'argocd.argoproj.io/hook'];

export const hook: Guard = ({ object, op, inferred, found }) => {
  // A broad step would otherwise remove the running job or its permissions, or stop the watcher.
  if ((op === 'delete' || op === 'hold') && isChartsweep(object) && (inferred || !found?.byName))
    return kept('hook', `it is part of chartsweep${op === 'delete' ? '; to remove it, name it in a delete step' : ''}`);
  const annotation = inferred && HOOK_ANNOTATIONS.find((key) => object.metadata.annotations?.[key] !== undefined);
  if (!annotation) return undefined;
  return kept('hook', `it is a hook (${annotation}), so no manifest lists it; to remove it, use a delete step`);
};

function isProtected(namespace: string, patterns: readonly string[]): boolean {
  return ['kube-*', ...patterns].some((it) =>
    it.endsWith('*') ? namespace.startsWith(it.slice(0, -1)) : namespace === it,
  );
}

export const protectedNamespace: Guard = ({ type, object: { metadata }, found = {} }, { protectedNamespaces }) => {
  const isNamespace = type.resource === 'namespaces';
  const namespace = isNamespace ? metadata.name : metadata.namespace;
  if (!namespace || !isProtected(namespace, protectedNamespaces)) return undefined;
  if (isNamespace ? !found.byName : found.acrossNamespaces)
    return kept('protected-namespace', `${namespace} is protected; to include it, give it a step that names it`);
  const message = `${namespace} is protected from "all: true". Select by names, selector or release.`;
  return found.byAll ? refused('protected-namespace', message) : undefined;
};

/** Values of the label `status` that only Helm's records have. */
const OWN_STATUS = /^(superseded|uninstall(ing|ed)|pending-(install|upgrade|rollback))$/;

/** `name=shop` or `status=deployed` alone may well be meant for the user's own objects. */
function asksForRecords(selector: string | undefined): boolean {
  const wanted = selector === undefined ? [] : parseSelector(selector).filter(({ operator }) => operator === 'in');
  const valuesOf = (label: string): string[] => wanted.flatMap(({ key, values }) => (key === label ? values : []));
  const namesRelease = valuesOf('name').length > 0;
  return valuesOf('owner').length > 0 || valuesOf('status').some((it) => namesRelease || OWN_STATUS.test(it));
}

export const helmRecord: Guard = ({ type, object, op, found }) => {
  if (!isRecord(type, object) || found?.byName || asksForRecords(found?.listed?.options.labels)) return undefined;
  const message = 'it is Helm\'s record of a release; to include it, name it, or add "owner=helm" to the selector';
  return kept('helm-record', message, { surprising: op === 'delete' });
};

export const controlled: Guard = ({ object, op, inferred }) => {
  if (inferred) {
    // Any owner counts here: OLM's references do not say `controller`.
    const owner = object.metadata.ownerReferences?.find(({ uid }) => uid !== inferred.ownerUid);
    const message = `${owner?.kind} ${owner?.name} owns it; to prune it anyway, ${waiver('controlled')}`;
    return owner && kept('controlled', message);
  }
  const controller = op === 'hold' ? controllerOf(object) : undefined;
  const message = `${controller?.kind} ${controller?.name} controls it and would scale it back up. Scale that down, or stop its operator and ${waiver('controlled')}.`;
  return controller && refused('controlled', message);
};

export const foreign: Guard = ({ ownership, op }, { allow }) => {
  // A step that finds nothing of what it wants is refused as empty, which says more.
  if (!ownership || ownership.whose === 'ours' || (ownership.uncompared && !allow.includes('empty'))) return undefined;
  const message = `${ownership.evidence}. To ${op === 'edit' ? 'change' : 'delete'} it anyway, ${waiver('foreign')}.`;
  return kept('foreign', message, { surprising: true });
};
