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
import { listSome } from '../../util/text.ts';
import { claimantOf, isMissing, undeleted, wayPastFinalizers, whileAsSeen, whileDead } from './backends.ts';
import { type Finding, type Mend, sentence } from './finding.ts';
import { isInScope, type Look } from './look.ts';
import { objectionToStep } from './trial.ts';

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
function claimOn({ object, which, webhooks: [first] }: Configured) {
  const [namespace, release] = [first && namespaceOf(first), markedRelease(object)];
  const proof = namespace ? { namespace } : { backend: first && backendOf(first) };
  const run: Mend['run'] = { namespace: release?.namespace ?? 'default', release: release?.name };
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

async function doubtAboutDead(look: Look, target: Configured, obstacles: Obstacle[]): Promise<string | undefined> {
  if (obstacles.length < target.webhooks.length)
    return 'Its other webhooks work, so mend this one. Deleting the configuration would remove them all.';
  const services = target.webhooks.map(({ clientConfig }) => clientConfig.service);
  const missing = await concurrently(services, async (it) => Boolean(it && (await isMissing(look.reader, it))));
  if (!missing.every(Boolean))
    return 'Its server may come back, so mend what is wrong. If it is no longer needed, delete it.';
  const claimant = claimantOf(target);
  if (claimant)
    return `${sentence(claimant)} Deploy that again to bring the Service back. If it is no longer needed, delete it.`;
  return undefined;
}

async function deadFinding(look: Look, target: Configured, obstacles: Obstacle[], orphans: Orphans): Promise<Finding> {
  const ref = refOfTarget(target);
  const { urgent, effect } = effectOf(obstacles.flatMap(({ webhook }) => webhook ?? []));
  const message = `It ${listSome([...new Set(obstacles.map(({ why }) => why))], 3, '. It ')}. ${effect}`;
  const finding = { ...ref, reason: 'dead-webhook', message, urgent } as const;
  const lingering = wayPastFinalizers(target);
  if (lingering) return { ...finding, ...lingering };
  const asOrphan = orphans.get(idOf(ref))?.mend;
  if (asOrphan?.planned) return { ...finding, next: 'Its release no longer wants it, so prune it.', mend: asOrphan };

  const { fields, run } = claimOn(target);
  const spec = { names: [ref.name], ...fields };
  const doubt =
    (await doubtAboutDead(look, target, obstacles)) ??
    (await objectionToStep(look, deleteWebhookConfigurations, spec, run));
  const names = [...new Set(target.webhooks.flatMap(({ clientConfig }) => clientConfig.service?.name ?? []))];
  const condition =
    !doubt && 'namespace' in fields
      ? whileAsSeen(target, { namespace: fields.namespace as string, names })
      : whileDead(target);
  const step = { ...condition, deleteWebhookConfigurations: spec };
  return {
    ...finding,
    next: doubt ?? 'Its Service is gone and nobody claims it, so delete it.',
    mend: { step, run, planned: !doubt },
  };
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

async function duplicateFinding(look: Look, extra: Configured, kept: Configured, orphans: Orphans): Promise<Finding> {
  const [ref, keptRef] = [refOfTarget(extra), refOfTarget(kept)];
  const twinOf = (webhook: V1ValidatingWebhook) =>
    trafficOf(webhook) && kept.webhooks.find((it) => trafficOf(it) === trafficOf(webhook));
  const repeated = extra.webhooks.filter(twinOf);
  const backends = listSome([...new Set(repeated.map(backendOf))]);
  const message = `It sends the same requests to ${backends} as ${describe(keptRef)} does, so each is handled twice.`;
  const finding = { ...ref, reason: 'duplicate-webhook', message } as const;
  const asOrphan = orphans.get(idOf(ref))?.mend;
  if (asOrphan?.planned) return { ...finding, next: 'Its release no longer wants it, so prune it.', mend: asOrphan };

  const { fields, run } = claimOn(extra);
  const spec = { renamed: { [ref.name]: keptRef.name }, ...fields };
  const differing = POLICIES.find((field) =>
    repeated.some((it: V1MutatingWebhook) => (twinOf(it) as V1MutatingWebhook)[field] !== it[field]),
  );
  const claimant = claimantOf(extra);
  const doubts = [
    repeated.length < extra.webhooks.length &&
      `It also has webhooks that ${keptRef.name} lacks, so compare them before you delete it.`,
    differing && `Its ${differing} is not that of ${keptRef.name}, so choose one before you delete the other.`,
    claimant && `${sentence(claimant)} Unless that has stopped deploying it, it would come back.`,
    (!claimantOf(kept) || orphans.has(idOf(keptRef))) &&
      'Nothing shows which of the two is still deployed. If this one is not, delete it.',
  ];
  const doubt = doubts.find(Boolean) || (await objectionToStep(look, deleteWebhookConfigurations, spec, run));
  const next = doubt ?? `Nobody claims it, and the other is still deployed: ${claimantOf(kept)}. Delete it.`;
  const step = { ...whileAsSeen(extra), deleteWebhookConfigurations: spec };
  return { ...finding, next, mend: { step, run, planned: !doubt } };
}

/** Each configuration that repeats one with a better claim to stay, and the best of those. */
function pairsAmong(working: Configured[], orphans: Orphans): [extra: Configured, kept: Configured][] {
  const standingOf = (it: Configured): number => (orphans.has(idOf(refOfTarget(it))) ? 0 : claimantOf(it) ? 2 : 1);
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

export async function listConfigurations(look: Look): Promise<Configured[]> {
  const lists = await concurrently(TYPES, (which) => {
    const type = builtIn(`${which}webhookconfigurations.admissionregistration.k8s.io`);
    return look.attempt(`${type.kind}s were not checked`, () =>
      look.reader.list(type, {}, (object: Configuration): Configured | undefined => {
        const { webhooks = [] } = object;
        const isHere = isInScope(look, markedRelease(object)?.namespace, ...webhooks.map(namespaceOf));
        return isHere && webhooks.length > 0 ? { type, object, which, webhooks } : undefined;
      }),
    );
  });
  return lists.flatMap((it) => it ?? []);
}

export async function judgeWebhooks(look: Look, all: Configured[], orphans: Orphans): Promise<Finding[]> {
  const findings: Finding[] = [];
  const working: Configured[] = [];
  await concurrently(all, (target) =>
    look.attempt(`${describe(refOfTarget(target))} was not checked`, async () => {
      const obstacles = await obstaclesTo(look.reader, undeleted(target.object));
      const proven = obstacles.filter(({ unproven }) => !unproven);
      if (proven.length > 0) findings.push(await deadFinding(look, target, proven, orphans));
      else if (!target.object.metadata.deletionTimestamp) working.push(target);
    }),
  );
  const pairs = [...groupBy(working, ({ which }) => which).values()].flatMap((it) => pairsAmong(it, orphans));
  return [...findings, ...(await concurrently(pairs, ([extra, kept]) => duplicateFinding(look, extra, kept, orphans)))];
}
