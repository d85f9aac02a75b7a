// Sends each write as a dry run, and corrects the server's answers for what the earlier writes will have done.
import type { V1ServiceSpec } from '@kubernetes/client-node';
import type { Rendered } from '../helm/manifest.ts';
import { addressOf, type Reader } from '../kube/client.ts';
import { concurrently, groupBy } from '../kube/concurrently.ts';
import { describe, type KubeObject } from '../kube/objects.ts';
import { ApiError, hasStatus } from '../kube/status.ts';
import { valueAt } from '../util/paths.ts';
import type { IsInspected } from './admission.ts';
import { type Quotas, readQuotas, usageOf } from './quota.ts';
import { remove } from './requests.ts';
import { tryBySchema } from './schema.ts';
import type { Write } from './sequence.ts';
import { tryCreate, tryUpdate } from './trial.ts';
import { isUnchanged } from './unchanged.ts';
import { type Rejection, type Verdict, verdictOn, wordsOf } from './verdict.ts';

export interface Tried {
  write: Write;
  verdict: Verdict;
  /** A dry run was needed. */
  wasSent: boolean;
}

interface Circumstances {
  reader: Reader;
  isInspected: IsInspected;
  /** The namespace in which to try an object whose own is yet to be made. */
  standIn: string;
}

const PASSES: Verdict = { rejections: [] };

const portsOf = (object: KubeObject | undefined): NonNullable<V1ServiceSpec['ports']> => {
  const ports = valueAt(object, ['spec', 'ports']);
  return Array.isArray(ports) ? ports.filter(Boolean) : [];
};

/** A Service keeps the node port of a port that stays, unless it is given another or its type has none. */
function freedPorts({ verb, found, next }: Write): unknown[] {
  const kept =
    verb === 'update' && ['NodePort', 'LoadBalancer'].includes(String(valueAt(next, ['spec', 'type'])))
      ? portsOf(next)
      : [];
  const stays = ({ name, nodePort }: (typeof kept)[number]): boolean =>
    kept.some((it) => (it.nodePort ? it.nodePort === nodePort : it.name === name));
  return verb === 'create'
    ? []
    : portsOf(found.live).flatMap((port) => (port.nodePort && !stays(port) ? port.nodePort : []));
}

/** Gives, for each Service, what to try in its place, and the node ports that an earlier one will have taken. */
function shareNodePorts(writes: Write[]): Map<Write, { next: Rendered; clashes: Rejection[] }> {
  const [freed, taken] = [new Set<unknown>(), new Map<unknown, Write>()];
  const services = writes.filter(({ type }) => type.resource === 'services');
  return new Map(
    services.map((write) => {
      const ports = write.verb === 'delete' ? [] : portsOf(write.next);
      const clashes = ports.flatMap(({ nodePort }, index): Rejection[] => {
        const other = taken.get(nodePort);
        const message = `Node port ${nodePort} would already be that of ${other && describe(other.found.ref)}.`;
        return other ? [{ reason: 'invalid', message, fields: [{ path: `spec.ports[${index}].nodePort` }] }] : [];
      });
      const free = ports.map(({ nodePort, ...port }) => (freed.has(nodePort) ? port : { ...port, nodePort }));
      const next = ports.some(({ nodePort }) => freed.has(nodePort))
        ? { ...write.next, spec: { ...(write.next.spec as object), ports: free } }
        : write.next;
      for (const port of freedPorts(write)) freed.add(port);
      if (write.verb === 'delete') for (const { nodePort } of portsOf(write.next)) taken.delete(nodePort);
      const held = portsOf(write.found.live).map(({ nodePort }) => nodePort);
      for (const { nodePort } of ports) if (nodePort && !held.includes(nodePort)) taken.set(nodePort, write);
      return [write, { next, clashes }];
    }),
  );
}

/** Undefined if no dry run is needed. */
async function ask(
  { reader, isInspected, standIn }: Circumstances,
  write: Write,
  next: Rendered,
): Promise<Verdict | undefined> {
  const {
    verb,
    type,
    how,
    before,
    prepared,
    found: { ref, live },
  } = write;
  if (write.isAssumed || !write.found.type) return undefined;
  if (verb === 'create' || !live) {
    const namespace = write.lacksNamespace ? standIn : (ref.namespace ?? '');
    const replaces = write.lacksNamespace
      ? await reader.get({ type, namespace, name: ref.name }).catch(() => undefined)
      : live;
    return tryCreate(reader, { type, namespace, next, replaces }, how);
  }
  if (verb === 'delete') {
    const answer = await remove({ reader, address: addressOf(type, live), manager: 'helm', body: next });
    return answer instanceof ApiError && answer.status !== 404
      ? verdictOn(answer, { ...next, kind: type.kind })
      : PASSES;
  }
  const update = { type, live, before, next, prepared };
  return isUnchanged(update, how) && !(await isInspected(type, live)) ? undefined : tryUpdate(reader, update, how);
}

/** Whether a rejection is of today's cluster only: `true` if the write then passes, or why that is not known. */
function whyOutdated({ reason, error, message, isOverQuota }: Rejection, write: Write): true | string | undefined {
  const [, webhook] = /webhook "([^"]*)"/.exec(wordsOf(error)) ?? [];
  const altered = write.altered?.findLast(({ configuration }) =>
    configuration.webhooks?.some(({ name }) => name === webhook),
  );
  // A validating webhook is asked after the server's own validation.
  if (altered?.isGone && altered.configuration.kind?.startsWith('Validating')) return true;
  if (altered) return `Webhook ${webhook} stands in the way of a dry run until the chart's steps have dealt with it.`;
  if (write.lacksRole && hasStatus(error, 404)) return true;
  if (write.lacksNamespace && reason === 'denied')
    return isOverQuota || `Its namespace is yet to be made, and in another it is denied. ${message}`;
  if (write.definition && reason === 'immutable') return `Its CRD changes first. By today's schema, ${message}`;
  // The new schema is asked in its place.
  if (write.definition && reason === 'invalid') return true;
  return undefined;
}

function corrected(verdict: Verdict, write: Write): Verdict {
  const causes = verdict.rejections.map((it) => whyOutdated(it, write));
  const unchecked = verdict.unchecked ?? causes.find((it) => typeof it === 'string');
  return { ...verdict, rejections: verdict.rejections.filter((_, index) => !causes[index]), unchecked };
}

function charge(quotas: Quotas, { write, verdict }: Tried): void {
  const { verb, type, next, found } = write;
  const isValid = !verdict.rejections.some(({ reason }) => reason === 'invalid') && !verdict.unchecked;
  const after = verb === 'delete' ? undefined : (verdict.result ?? (isValid ? next : found.live));
  const from = verb === 'delete' ? next : verb === 'update' ? found.live : undefined;
  if (verb === 'delete' && !from?.metadata.uid && type.resource === 'pods') return;
  const exceeded = quotas.charge(usageOf(type, from), usageOf(type, after));
  // Helm goes on only when a hook's pod has ended.
  if (write.isHook && after && type.resource === 'pods') quotas.charge(usageOf(type, after), {});
  if (type.resource === 'resourcequotas') quotas.set(found.ref.name, after);
  const others = verdict.rejections.filter(({ isOverQuota }) => !isOverQuota);
  const isDeniedAlone = others.length < verdict.rejections.length;
  if (isDeniedAlone && quotas.hasChanged && exceeded.length === 0) verdict.rejections = others;
  if (isDeniedAlone || exceeded.length === 0) return;
  const message = `With what the operation adds before it, ${exceeded.join(', and ')}.`;
  verdict.rejections = [...others, { reason: 'denied', message, fields: [], isOverQuota: true }];
}

export async function tryTogether(writes: Write[], circumstances: Circumstances): Promise<Tried[]> {
  const services = shareNodePorts(writes);
  const tried = await concurrently(writes, async (write): Promise<Tried> => {
    const { next = write.next, clashes = [] } = services.get(write) ?? {};
    const answer = await ask(circumstances, write, next);
    const today = corrected(answer ?? PASSES, write);
    // Helm patches a custom resource only where the chart has changed it, but applies the whole of it.
    const definition = answer || write.verb === 'create' || write.how.serverSide ? write.definition : undefined;
    const bySchema = definition ? await tryBySchema(circumstances.reader, write, definition) : PASSES;
    const rejections = [...today.rejections, ...bySchema.rejections, ...clashes];
    return {
      write,
      verdict: { ...today, rejections, unchecked: today.unchecked ?? bySchema.unchecked },
      wasSent: Boolean(answer ?? definition),
    };
  });
  const changing = tried.filter(({ write, wasSent }) => wasSent || write.isAssumed);
  await concurrently(
    groupBy(changing, ({ write }) => write.found.ref.namespace),
    async ([namespace, own]) => {
      if (!namespace) return;
      const quotas = await readQuotas(circumstances.reader, namespace);
      for (const it of own) charge(quotas, it);
    },
  );
  return tried;
}
