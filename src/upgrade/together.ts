// Sends each write as a dry run, and corrects the server's answers for what the earlier writes will have done.
import type { Rendered } from '../helm/manifest.ts';
import { builtIn, JOBS } from '../kube/built-in.ts';
import { addressOf, type Reader } from '../kube/client.ts';
import { concurrently, groupBy, remembered } from '../kube/concurrently.ts';
import type { KubeObject } from '../kube/objects.ts';
import { ApiError, hasStatus, unlessForbidden } from '../kube/status.ts';
import { valueAt, withValue } from '../util/paths.ts';
import { isSameValue } from '../util/values.ts';
import type { IsInspected } from './admission.ts';
import { clashesWithNamesake } from './namesakes.ts';
import { shareNodePorts } from './node-ports.ts';
import { type Quotas, readQuotas, usageOf } from './quota.ts';
import { create, remove } from './requests.ts';
import { isOfOldRule, rejectedByNewRules, withOtherRanges } from './rules.ts';
import { tryBySchema } from './schema.ts';
import { bodyOf } from './sent.ts';
import type { Write } from './sequence.ts';
import { tryCreate, tryUpdate } from './trial.ts';
import { isUnchanged } from './unchanged.ts';
import { misfitting, type Rejection, type Verdict, verdictOn, wordsOf } from './verdict.ts';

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
  /** Whether the account may patch, by type and namespace. It is filled in as needed. */
  mayPatch: Map<string, Promise<boolean>>;
  serverMinor(): Promise<number>;
}

const PASSES: Verdict = { rejections: [] };

/** Helm applies even an unchanged object. That takes the right to patch, and a LimitRange judges a claim again. */
async function mayFailUnchanged({ reader, mayPatch }: Circumstances, write: Write): Promise<boolean> {
  if (!write.how.serverSide) return false;
  if (write.type.resource === 'persistentvolumeclaims') return true;
  const [{ resource }, { namespace }] = [write.type, write.found.ref];
  const review = (): Promise<boolean> => reader.may({ verb: 'patch', resource, namespace }).catch(() => false);
  return !(await remembered(mayPatch, `${resource}/${namespace}`, review));
}

/** Undefined if no dry run is needed. */
async function ask(circumstances: Circumstances, write: Write, next: Rendered): Promise<Verdict | undefined> {
  const { reader, isInspected, standIn } = circumstances;
  const { verb, type, how, before, prepared } = write;
  const { ref, live } = write.found;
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
  const isNeeded =
    !isUnchanged(update, how) || (await isInspected(type, live)) || (await mayFailUnchanged(circumstances, write));
  return isNeeded ? tryUpdate(reader, update, how) : undefined;
}

/** Every account has this role's permissions, and so may bind it. */
const COMMON_ROLE = { kind: 'ClusterRole', name: 'system:basic-user' };

/** The server looks a binding's role up first, unless the account may bind any. The rest is tried with another role. */
async function askWithRole(circumstances: Circumstances, write: Write, next: Rendered): Promise<Verdict | undefined> {
  const verdict = await ask(circumstances, write, next);
  if (!write.lacksRole || !hasStatus(verdict?.rejections[0]?.error, 404)) return verdict;
  const [from, to] = [write.found.live, next].map((it) => valueAt(it, ['roleRef']) as object);
  if (write.verb === 'update' && isSameValue(from, to, [])) return PASSES;
  const other = await ask(circumstances, write, withValue(next, ['roleRef'], { ...to, ...COMMON_ROLE }));
  const rejections = other?.rejections.map((it) =>
    it.reason === 'immutable' ? { ...it, fields: [{ path: 'roleRef', from, to }] } : it,
  );
  return { rejections: rejections ?? [], unchecked: other?.unchecked };
}

/** Helm checks a list's items against their schemas itself, so there an unknown field fails a client-side release too. */
async function unknownInList({ reader, standIn }: Circumstances, write: Write): Promise<Rejection[]> {
  const { isListed, how, type, next, found } = write;
  if (!isListed || how.serverSide || !found.type) return [];
  const address = { type, namespace: write.lacksNamespace ? standIn : found.ref.namespace, name: found.ref.name };
  const answer = await create({ reader, address, manager: 'helm', body: bodyOf(next, address) }, true);
  const unknown = hasStatus(answer, 400) ? [...wordsOf(answer).matchAll(/unknown field "([^"]*)"/g)] : [];
  const misfits = unknown.map(([, path = '']) => ({ path, why: 'unknown field' }));
  return misfits.length > 0 ? [{ reason: 'invalid', ...misfitting(misfits) }] : [];
}

/** A hook's Job is judged by its pod. A dry run of that, where one passes, shows what admission would add to it. */
async function askNewRules(
  { reader, serverMinor }: Circumstances,
  write: Write,
  { result }: Verdict,
): Promise<Rejection[]> {
  if (write.type.resource !== JOBS || !write.newRules?.length)
    return rejectedByNewRules({ ...write, result, serverMinor });
  const { name, namespace } = write.found.ref;
  const template = valueAt(write.next, ['spec', 'template']) as Partial<Rendered> | undefined;
  const next = { ...template, apiVersion: 'v1', kind: 'Pod', metadata: { ...template?.metadata, name } } as Rendered;
  const answer = await create({
    reader,
    address: { type: builtIn('pods'), namespace, name },
    manager: 'helm',
    body: next,
  });
  const pod = { verb: 'create', next, result: answer instanceof ApiError ? undefined : answer } as const;
  return (await rejectedByNewRules({ ...write, ...pod, serverMinor })).map((it) => ({
    ...it,
    message: `It would get no pod, and time out. ${it.message}`,
    fields: it.fields.map(({ path }) => ({ path: `spec.template.${path}` })),
  }));
}

/** Whether a rejection is of today's cluster only: `true` if the write then passes, or why that is not known. */
function whyOutdated(rejection: Rejection, write: Write): true | string | undefined {
  const { reason, error, message, isOverQuota } = rejection;
  const [, webhook] = /webhook "([^"]*)"/.exec(wordsOf(error)) ?? [];
  const altered = write.altered?.findLast(({ configuration }) =>
    configuration.webhooks?.some(({ name }) => name === webhook),
  );
  // A validating webhook is asked after the server's own validation.
  if (altered?.isGone && altered.configuration.kind?.startsWith('Validating')) return true;
  if (altered) return `Webhook ${webhook} stands in the way of a dry run, but its configuration changes first.`;
  if (isOfOldRule(rejection, write)) return true;
  if (write.lacksNamespace && reason === 'denied')
    return isOverQuota || `Its namespace is yet to be made, and in another it is denied. ${message}`;
  // The first copy has been charged.
  if (write.isRepeated && isOverQuota) return true;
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
  // What this operation has made may be invalid, and a hook's pod has been taken off already.
  if (verb === 'delete' && !next.metadata.uid && type.resource === 'pods') return;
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
  const ranges = new Map<string | undefined, Promise<KubeObject[]>>();
  const rangesIn = (namespace?: string): Promise<KubeObject[]> =>
    remembered(ranges, namespace, async () => {
      const listing = circumstances.reader.list(builtIn('limitranges'), { namespace }, (it: KubeObject) => it);
      return (await listing.catch(unlessForbidden)) ?? [];
    });
  const tried = await concurrently(writes, async (given): Promise<Tried> => {
    const write = await withOtherRanges(given, rangesIn);
    const { next = write.next, clashes = [] } = services.get(given) ?? {};
    const answer = await askWithRole(circumstances, write, next);
    const today = corrected(answer ?? PASSES, write);
    // Helm patches a custom resource only where the chart has changed it, but applies the whole of it.
    const definition = answer || write.verb === 'create' || write.how.serverSide ? write.definition : undefined;
    const bySchema = definition ? await tryBySchema(circumstances.reader, write, definition) : PASSES;
    const unknown = answer ? await unknownInList(circumstances, write) : [];
    const byRules = answer ? await askNewRules(circumstances, write, answer) : [];
    const isFixed = today.rejections.some(({ reason }) => reason === 'immutable');
    const ofNamesake = isFixed ? [] : clashesWithNamesake(write);
    const rejections = [...unknown, ...today.rejections, ...bySchema.rejections, ...byRules, ...ofNamesake, ...clashes];
    return {
      write,
      verdict: { ...today, rejections, unchecked: today.unchecked ?? bySchema.unchecked },
      wasSent: Boolean(answer ?? definition),
    };
  });
  const changing = tried.filter(({ write, wasSent }) => (wasSent || write.isAssumed) && !write.isRepeated);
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
