// A step's objects, as the hook's own revision has them and as the revision before it does.

import type { Context } from '../../change/change.ts';
import { findDeployed, findOwn, type Head, revisionsBefore } from '../../helm/history.ts';
import type { Rendered } from '../../helm/manifest.ts';
import { type ReleaseFields, releaseOf, storageOf } from '../../helm/storage.ts';
import { isPending, type ReleaseStore, type Revision, releaseStore } from '../../helm/store.ts';
import { SERVICE_TYPE } from '../../kube/built-in.ts';
import { concurrently } from '../../kube/concurrently.ts';
import { groupOf, type ResourceType } from '../../kube/objects.ts';
import { isChartsweep } from '../../ownership/keep-marks.ts';
import type { How } from '../../upgrade/sent.ts';
import { isRollback } from '../../util/events.ts';
import { noRecord } from '../records.ts';

/** A run's start is by its pod's clock, and that of a revision or a watcher by the API server's. */
export const CLOCK_SLACK_MS = 60_000;

/** One object of the revision. It has its namespace, if its type has one. */
export interface Entry {
  type: ResourceType;
  next: Rendered;
  before?: Rendered;
}

export interface Revisions {
  entries: Entry[];
  /** The earlier revision's objects of one of the step's types, whatever their names. */
  earlier(type: ResourceType): Rendered[];
  /** Those of the revision, and the earlier ones that it drops, which Helm removes last. */
  coming(type: ResourceType): Rendered[];
  /** The revision's Services, where the step looks. */
  services: Rendered[];
  how: How;
  /** Helm is at work on the revision. */
  isPending: boolean;
  /** When Helm began it, by the server's clock. */
  createdAt: string;
}

/** The revision that Helm compares with: for a rollback the last one, and for an upgrade the deployed one if there is any. */
async function baseOf(store: ReleaseStore, head: Head): Promise<Revision | undefined> {
  const deployed = isRollback(store.storage.event) ? [] : await findDeployed(store, head);
  const base = deployed.find(({ status }) => status === 'deployed');
  return base ?? (await revisionsBefore(store, head).next()).value;
}

export async function readRevisions(
  spec: ReleaseFields & { resources: string[]; names?: string[] },
  context: Context,
): Promise<Revisions> {
  const { reader } = context;
  const store = releaseStore(reader, storageOf(spec, context));
  const head = await findOwn(store);
  if (!head) throw noRecord(store.storage, 'If the records are elsewhere, set "storageNamespace" or "driver".');
  const base = await baseOf(store, head);
  const types = (await concurrently(new Set(spec.resources), (it) => reader.type(it))).flatMap((type) => type ?? []);
  const kinds = new RegExp(`\\b(${[SERVICE_TYPE.kind, ...types.map(({ kind }) => kind)].join('|')})(List)?\\b`);
  const namespace = spec.namespace ?? context.namespace;

  async function read(revision: Revision) {
    const content = await store.read(revision);
    const objects = content.objects((text) => kinds.test(text));
    const of = ({ group, kind, namespaced }: ResourceType): Rendered[] =>
      objects
        .filter((it) => it.kind === kind && groupOf(it.apiVersion) === group && !isChartsweep(it))
        .filter(({ metadata }) => !namespaced || (metadata.namespace ?? context.namespace) === namespace)
        .map((it) => ({ ...it, metadata: { ...it.metadata, namespace: namespaced ? namespace : undefined } }));
    return { of, serverSide: content.applyMethod() === 'ssa' };
  }
  const [own, last] = [await read(head.newest), base && (await read(base))];
  const earlier = (type: ResourceType): Rendered[] => last?.of(type) ?? [];
  const coming = (type: ResourceType): Rendered[] => [
    ...new Map([...earlier(type), ...own.of(type)].map((it) => [it.metadata.name, it])).values(),
  ];
  const entries = types.flatMap((type) => {
    const before = new Map(earlier(type).map((it) => [it.metadata.name, it]));
    const named = own.of(type).filter(({ metadata }) => spec.names?.includes(metadata.name) ?? true);
    return named.map((next) => ({ type, next, before: before.get(next.metadata.name) }));
  });
  const { serverSide } = own;
  const how = { release: releaseOf(spec, context), serverSide, migrates: serverSide && last?.serverSide === false };
  const { createdAt } = head.newest;
  return {
    entries,
    earlier,
    coming,
    services: own.of(SERVICE_TYPE),
    how,
    isPending: isPending(head.newest),
    createdAt,
  };
}
