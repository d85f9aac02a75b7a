// Decides how to put a backup back. It is no plan action: `chartsweep undo` runs it.
import type { V1JobSpec, V1OwnerReference } from '@kubernetes/client-node';
import type { Rule } from '../kube/access.ts';
import type { Reader } from '../kube/client.ts';
import { concurrently } from '../kube/concurrently.ts';
import { controllerOf, type KubeObject, type Metadata } from '../kube/objects.ts';
import type { ObjectResult } from '../report/report.ts';
import type { Deleted, Edited } from '../state/backups.ts';
import type { Change, Context, Decision, Straggler } from './action.ts';
import { mapEdit, metadataChange, resultOf } from './changes.ts';

/** Marks an object as created by us and not yet handed back, so that a rerun can finish the job. */
export const UNDO_MANAGER = 'chartsweep-undo';

export const awaitsHandBack = ({ metadata }: KubeObject): boolean =>
  metadata.managedFields?.some(({ manager }) => manager === UNDO_MANAGER) ?? false;

const CRDS = 'customresourcedefinitions.apiextensions.k8s.io';

type Item = { change: Change } | { finding: ObjectResult } | { straggler: Straggler };

/** The owners and types that this same undo brings back. */
interface Returning {
  uids: Set<string>;
  crds: Set<string>;
  /** A dry run decides only once, so it takes them as already back. */
  assumed: boolean;
}

const RE_CREATED = { outcome: 'restored', reason: 're-created', message: 're-created from the backup' } as const;

export function undoRules(deleted: Deleted[], edited: Edited[]): Rule[] {
  const rule = (
    resource: string,
    verbs: Rule['verbs'],
    { namespace, name }: Pick<Metadata, 'namespace'> & { name?: string },
  ): Rule => ({
    resource,
    verbs,
    namespace,
    names: name ? [name] : undefined,
  });
  return [
    ...deleted.flatMap(({ resource, deleted: { metadata } }) => [
      rule(resource, ['get', 'patch'], metadata),
      rule(resource, ['create'], { namespace: metadata.namespace }),
    ]),
    ...edited.map((edit) => rule(edit.resource, ['get', 'patch'], edit)),
  ];
}

/** What holds other objects comes first. What may block the others' creation comes last. */
function stageOf(resource: string): number {
  if (resource === 'namespaces' || resource === CRDS) return -1;
  return resource.endsWith('.admissionregistration.k8s.io') ? 1 : 0;
}

/** A Job's generated selector holds its old UID, and the server accepts only one that it generates itself. */
function withoutGeneratedSelector(job: KubeObject<V1JobSpec>): KubeObject {
  if (!job.spec || job.spec.manualSelector) return job;
  const strip = (labels = {}) =>
    Object.fromEntries(Object.entries<string>(labels).filter(([key]) => !key.endsWith('controller-uid')));
  const { template } = job.spec;
  return {
    ...job,
    metadata: { ...job.metadata, labels: strip(job.metadata.labels) },
    spec: {
      ...job.spec,
      selector: undefined,
      template: { ...template, metadata: { ...template.metadata, labels: strip(template.metadata?.labels) } },
    },
  };
}

function creatable({ resource, deleted }: Deleted, ownerReferences: V1OwnerReference[]): KubeObject {
  const { name, namespace, labels, annotations, finalizers } = deleted.metadata;
  const object = {
    ...deleted,
    metadata: { name, namespace, labels, annotations, finalizers, ownerReferences } as Metadata,
  };
  return resource === 'jobs.batch' ? withoutGeneratedSelector(object as KubeObject<V1JobSpec>) : object;
}

/** A reference to an owner that is gone would have the object collected at once, so each follows its owner's name. */
async function liveOwners(reader: Reader, { metadata }: KubeObject): Promise<(V1OwnerReference | undefined)[]> {
  return concurrently(metadata.ownerReferences ?? [], async (owner) => {
    const type = await reader.typeOfKind(owner.apiVersion.split('/').slice(0, -1).join(), owner.kind);
    const live =
      type && (await reader.get({ type, namespace: metadata.namespace, name: owner.name }, { metadataOnly: true }));
    return live && { ...owner, uid: live.metadata.uid };
  });
}

async function recreate(reader: Reader, saved: Deleted, all: Returning): Promise<Item> {
  const { resource, deleted } = saved;
  const { namespace, name, uid, managedFields, ownerReferences = [] } = deleted.metadata;
  const served = await reader.type(resource);
  if (!served) {
    const missing = {
      kind: deleted.kind ?? resource,
      namespace,
      name,
      reason: 'not-installed',
      message: `${resource} is not installed`,
    };
    if (!all.crds.has(resource)) return { finding: { ...missing, outcome: 'failed' } };
    return all.assumed ? { finding: { ...missing, ...RE_CREATED } } : { straggler: missing };
  }
  const type = { ...served, version: deleted.apiVersion?.split('/').at(-1) ?? served.version };
  const live = await reader.get({ type: served, namespace, name }, { metadataOnly: true });
  const restoring = { type, ...RE_CREATED, stage: stageOf(resource) };
  if (live && awaitsHandBack(live)) {
    return { change: { ...restoring, object: live, write: { verb: 'hand-back', managedFields } } };
  }
  const leave = (reason: string, message: string): Item => ({
    finding: resultOf({ type, object: deleted }, 'unchanged', reason, message),
  });
  if (live && !live.metadata.deletionTimestamp) {
    return leave(
      'exists',
      live.metadata.uid === uid ? 'it was never deleted' : 'it exists again, and is left as it is',
    );
  }
  if (resource === 'pods' && controllerOf(deleted)) return leave('controlled', 'its controller makes its own pods');

  const owners = await liveOwners(reader, deleted);
  const awaited = ownerReferences.find((owner, index) => !owners[index] && all.uids.has(owner.uid) && !all.assumed);
  const why = live
    ? 'it is still being deleted'
    : awaited && `its owner ${awaited.kind} ${awaited.name} comes back first`;
  const object = creatable(
    saved,
    owners.flatMap((owner) => owner ?? []),
  );
  return {
    change: {
      ...restoring,
      object,
      write: { verb: 'create', managedFields },
      notYet: why ? { reason: 'blocked', message: why } : undefined,
    },
  };
}

async function revert(reader: Reader, { resource, kind, namespace, name, uid, before, after }: Edited): Promise<Item> {
  const type = await reader.type(resource);
  const object = type && (await reader.get({ type, namespace, name }, { metadataOnly: true }));
  if (!type || object?.metadata.uid !== uid) {
    return {
      finding: { kind, namespace, name, outcome: 'absent', reason: 'not-found', message: 'it no longer exists' },
    };
  }
  // A value that someone has changed since is theirs.
  const wanted = mapEdit(object, before, (live, old, section, key) =>
    live === after[section]?.[key] ? old : undefined,
  );
  const change = metadataChange({ type, object }, wanted, 'reverted');
  if (change) return { change };
  const [reason, message] = metadataChange({ type, object }, before, 'reverted')
    ? ['changed-since', 'someone has changed these keys since, so they are left as they are']
    : ['already-set', 'it already has its earlier values'];
  return { finding: resultOf({ type, object }, 'unchanged', reason, message) };
}

export async function decideUndo(
  deleted: Deleted[],
  edited: Edited[],
  { reader }: Context,
  dryRun: boolean,
): Promise<Decision> {
  const all: Returning = {
    assumed: dryRun,
    uids: new Set(deleted.map((saved) => saved.deleted.metadata.uid)),
    crds: new Set(deleted.filter(({ resource }) => resource === CRDS).map((saved) => saved.deleted.metadata.name)),
  };
  const items = [
    ...(await concurrently(deleted, (saved) => recreate(reader, saved, all))),
    ...(await concurrently(edited, (edit) => revert(reader, edit))),
  ];
  return {
    changes: items.flatMap((item) => ('change' in item ? item.change : [])),
    findings: items.flatMap((item) => ('finding' in item ? item.finding : [])),
    pending: items.flatMap((item) => ('straggler' in item ? item.straggler : [])),
  };
}
