// Webhook configurations that cannot be called, and those that repeat another.

import type { V1MutatingWebhook, V1ValidatingWebhook } from '@kubernetes/client-node';
import { deleteWebhookConfigurations } from '../../actions/delete-webhook-configurations.ts';
import { refOfTarget } from '../../change/builders.ts';
import type { Target } from '../../change/change.ts';
import { markedRelease } from '../../helm/marks.ts';
import { builtIn } from '../../kube/built-in.ts';
import { concurrently, groupBy } from '../../kube/concurrently.ts';
import { type Configuration, describe, idOf } from '../../kube/objects.ts';
import { backendOfHost } from '../../ownership/webhook.ts';
import { type Obstacle, obstaclesTo } from '../../resources/webhook.ts';
import { listSome, sentence } from '../../util/text.ts';
import * as backends from './backends.ts';
import { type Advice, asSeen, attempt, collect, type Finding, isInScope, propose, type Scan } from './check.ts';
import { objectionToStep } from './objections.ts';

const TYPES = ['mutating', 'validating'] as const;

interface Configured extends Target {
  object: Configuration;
  which: (typeof TYPES)[number];
  webhooks: V1ValidatingWebhook[];
}

/** The scan's orphans, by their objects. */
type Orphans = ReadonlyMap<string, Finding>;

/** As `backend` takes it: `namespace/service`, or a host. A URL may hold a token, so no more of it is ever shown. */
const backendOf = ({ clientConfig: { service, url = '' } }: V1ValidatingWebhook): string =>
  service ? `${service.namespace}/${service.name}` : backendOfHost(URL.canParse(url) ? new URL(url).hostname : '');

const namespaceOf = (webhook: V1ValidatingWebhook): string | undefined => /^([^/]+)\//.exec(backendOf(webhook))?.[1];

/** The fields that prove a configuration ours, and the run in which they do. Its namespace may be gone. */
function proofOf({ object, which, webhooks: [first] }: Configured) {
  const [namespace, release] = [first && namespaceOf(first), markedRelease(object)];
  const proof = namespace ? { namespace } : { backend: first && backendOf(first) };
  const run = { namespace: release?.namespace ?? 'default', release: release?.name };
  return { fields: { type: which, ...proof }, run };
}

/** What becomes of the requests for webhooks that cannot be called. */
export function effectOf(dead: V1ValidatingWebhook[]): { urgent: boolean; effect: string } {
  const called = dead.filter(({ rules }) => rules?.length);
  const rejecting = called.filter(({ failurePolicy }) => failurePolicy !== 'Ignore');
  const rules = (rejecting.length > 0 ? rejecting : called).flatMap((it) => it.rules ?? []);
  const requests = listSome(
    [...new Set(rules.map((it) => `${it.operations?.join('/')} of ${listSome(it.resources ?? [], 3)}`))],
    3,
    '; ',
  );
  if (rejecting.length > 0)
    return { urgent: true, effect: `Requests that it matches are being rejected: ${requests}.` };
  if (called.length === 0) return { urgent: false, effect: 'No request is rejected, since it has no rules.' };
  return { urgent: false, effect: `No request is rejected, but those that it matches go unchecked: ${requests}.` };
}

/** An orphan's own step comes first, if the plan has one. */
function adviceIfOrphan(target: Target, orphans: Orphans): Advice | undefined {
  const fix = orphans.get(idOf(refOfTarget(target)))?.fix;
  return fix?.planned ? { next: 'Its release no longer wants it, so prune it.', fix } : undefined;
}

async function doubtAboutDead(scan: Scan, target: Configured, obstacles: Obstacle[]): Promise<string | undefined> {
  if (obstacles.length < target.webhooks.length)
    return 'Its other webhooks work, so mend this one. Deleting the configuration would remove them all.';
  const services = target.webhooks.map(({ clientConfig }) => clientConfig.service);
  const missing = await concurrently(services, async (it) => it && backends.isMissing(scan.reader, it));
  if (missing.every(Boolean)) return backends.stillDeployed(target);
  return 'Its server may come back, so mend what is wrong. If it is no longer needed, delete it.';
}

async function adviceOnDead(scan: Scan, target: Configured, obstacles: Obstacle[]): Promise<Advice> {
  const { fields, run } = proofOf(target);
  const spec = { names: [target.object.metadata.name], ...fields };
  const doubt =
    (await doubtAboutDead(scan, target, obstacles)) ??
    (await objectionToStep(scan, deleteWebhookConfigurations, spec, run));
  const names = [...new Set(target.webhooks.flatMap(({ clientConfig }) => clientConfig.service?.name ?? []))];
  const exists = asSeen(target, 'resourceVersion');
  // Where the Service is there, its server may be back by the time that the step is run.
  const when =
    !doubt && 'namespace' in fields
      ? backends.whileMissing(target, fields.namespace as string, names)
      : { exists, absent: { ...exists, where: 'ready' } };
  return propose(backends.DELETE_DEAD, { step: { when, deleteWebhookConfigurations: spec }, run }, doubt);
}

async function deadFinding(scan: Scan, target: Configured, obstacles: Obstacle[], orphans: Orphans): Promise<Finding> {
  const { urgent, effect } = effectOf(obstacles.flatMap(({ webhook }) => webhook ?? []));
  const message = `It ${listSome([...new Set(obstacles.map(({ why }) => why))], 3, '. It ')}. ${effect}`;
  const advice =
    backends.adviceIfDeleting(target) ??
    adviceIfOrphan(target, orphans) ??
    (await adviceOnDead(scan, target, obstacles));
  return { ...refOfTarget(target), reason: 'dead-webhook', message, urgent, ...advice };
}

/** The same whatever the order of its lists and keys. */
function canonical(value: unknown): string {
  if (Array.isArray(value)) return `[${[...new Set(value.map(canonical))].sort()}]`;
  if (typeof value !== 'object' || value === null) return JSON.stringify(value);
  const entries = Object.entries(value).map(([key, it]) => `${JSON.stringify(key)}:${canonical(it)}`);
  return `{${entries.sort()}}`;
}

/** Equal for two webhooks that send the same requests to the same place. Undefined for one that sends none. */
export function trafficOf(webhook: V1ValidatingWebhook): string | undefined {
  const { clientConfig, rules, namespaceSelector = {}, objectSelector = {}, matchConditions = [] } = webhook;
  const conditions = matchConditions.map(({ expression }) => expression);
  const { service, url } = clientConfig;
  return rules?.length ? canonical({ service, url, rules, namespaceSelector, objectSelector, conditions }) : undefined;
}

/** Two webhooks with the same rules may still differ in what they catch, and in when they give up. */
const POLICIES = ['failurePolicy', 'matchPolicy', 'reinvocationPolicy', 'timeoutSeconds'] as const;

async function duplicateFinding(scan: Scan, extra: Configured, kept: Configured, orphans: Orphans): Promise<Finding> {
  const [ref, keptRef] = [refOfTarget(extra), refOfTarget(kept)];
  const twinOf = (webhook: V1ValidatingWebhook) =>
    trafficOf(webhook) && kept.webhooks.find((it) => trafficOf(it) === trafficOf(webhook));
  const repeated = extra.webhooks.filter(twinOf);
  const servers = listSome([...new Set(repeated.map(backendOf))]);
  const message = `It sends the same requests to ${servers} as ${describe(keptRef)} does, so each is handled twice.`;
  const finding = { ...ref, reason: 'duplicate-webhook', message } as const;
  const asOrphan = adviceIfOrphan(extra, orphans);
  if (asOrphan) return { ...finding, ...asOrphan };

  const { fields, run } = proofOf(extra);
  const spec = { renamed: { [ref.name]: keptRef.name }, ...fields };
  const differing = POLICIES.find((field) =>
    repeated.some((it: V1MutatingWebhook) => (twinOf(it) as V1MutatingWebhook)[field] !== it[field]),
  );
  const deployer = backends.deployerOf(extra);
  const doubts = [
    repeated.length < extra.webhooks.length &&
      `It also has webhooks that ${keptRef.name} lacks, so compare them before you delete it.`,
    differing && `Its ${differing} is not that of ${keptRef.name}, so choose one before you delete the other.`,
    deployer && `${sentence(deployer)} Unless that has stopped deploying it, it would come back.`,
    (!backends.deployerOf(kept) || orphans.has(idOf(keptRef))) &&
      'Nothing shows which of the two is still deployed. If this one is not, delete it.',
  ];
  const doubt = doubts.find(Boolean) || (await objectionToStep(scan, deleteWebhookConfigurations, spec, run));
  const next = `Nobody claims it, and the other is still deployed: ${backends.deployerOf(kept)}. Delete it.`;
  const step = { when: { exists: asSeen(extra, 'resourceVersion') }, deleteWebhookConfigurations: spec };
  return { ...finding, ...propose(next, { step, run }, doubt) };
}

/** Each configuration that repeats one with a better claim to stay, and the best of those. */
function pairsAmong(working: Configured[], orphans: Orphans): [extra: Configured, kept: Configured][] {
  const standingOf = (it: Configured): number =>
    orphans.has(idOf(refOfTarget(it))) ? 0 : backends.deployerOf(it) ? 2 : 1;
  const ageOf = ({ object: { metadata } }: Configured): string => `${metadata.creationTimestamp}/${metadata.name}`;
  const ranked = working.toSorted((a, b) => standingOf(b) - standingOf(a) || (ageOf(a) < ageOf(b) ? 1 : -1));
  const calls = ranked.flatMap((target) => target.webhooks.map((it) => ({ target, traffic: trafficOf(it) })));
  const pairs = new Map<Configured, Configured>();
  for (const [traffic, [best, ...others]] of groupBy(calls, (it) => it.traffic)) {
    for (const { target } of traffic ? others : [])
      if (target !== best.target && !pairs.has(target)) pairs.set(target, best.target);
  }
  return [...pairs];
}

export function listConfigurations(scan: Scan): Promise<Configured[]> {
  return collect(TYPES, (which) => {
    const type = builtIn(`${which}webhookconfigurations.admissionregistration.k8s.io`);
    const listing = scan.reader.list(type, {}, (object: Configuration): Configured | undefined => {
      const { webhooks = [] } = object;
      const isHere = isInScope(scan, markedRelease(object)?.namespace, ...webhooks.map(namespaceOf));
      return isHere && webhooks.length > 0 ? { type, object, which, webhooks } : undefined;
    });
    return attempt(scan, `${type.kind}s were not checked`, listing);
  });
}

export async function judgeWebhooks(scan: Scan, all: Configured[], orphans: Orphans): Promise<Finding[]> {
  const working: Configured[] = [];
  async function judge(target: Configured): Promise<Finding[]> {
    const obstacles = await obstaclesTo(scan.reader, backends.undeleted(target.object));
    const proven = obstacles.filter(({ unproven }) => !unproven);
    if (proven.length > 0) return [await deadFinding(scan, target, proven, orphans)];
    if (!target.object.metadata.deletionTimestamp) working.push(target);
    return [];
  }
  const dead = await collect(all, (it) => attempt(scan, `${describe(refOfTarget(it))} was not checked`, judge(it)));
  const pairs = [...groupBy(working, ({ which }) => which).values()].flatMap((it) => pairsAmong(it, orphans));
  return [...dead, ...(await concurrently(pairs, ([extra, kept]) => duplicateFinding(scan, extra, kept, orphans)))];
}
