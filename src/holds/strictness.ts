// Whether a step that stops things must find them all. On an upgrade it must, unless the release accounts for them.

import type { Context, Finding, HoldSpec } from '../change/change.ts';
import type { Need } from '../change/needs.ts';
import { select } from '../change/select.ts';
import { namespaceOf } from '../change/selection.ts';
import { Refusal } from '../errors.ts';
import { findOwn } from '../helm/history.ts';
import { findPrevious } from '../helm/previous.ts';
import { storageOf } from '../helm/storage.ts';
import { type ReleaseStore, type Revision, releaseStore } from '../helm/store.ts';
import { splitResource } from '../kube/built-in.ts';
import { concurrently } from '../kube/concurrently.ts';
import { groupOf, type KubeObject, type ResourceType } from '../kube/objects.ts';
import { hasStatus } from '../kube/status.ts';
import { findApplication, findDeployer } from '../ownership/deployer.ts';
import { keepMarkOn } from '../ownership/keep-marks.ts';
import { applicationOf } from '../ownership/trackers.ts';
import { loadHistory } from '../state/history.ts';
import type { Event } from '../syntax/events.ts';
import { manifestsIn } from '../syntax/manifests.ts';
import { labelMatcher } from '../syntax/selector.ts';
import type { Taking } from './claims.ts';
import { DEFAULT_RESOURCES } from './workloads.ts';

const UPGRADES: Event[] = ['pre-upgrade', 'post-upgrade'];

/** The records can only excuse what a step misses, so without them it is refused. */
export const STRICT_NEED: Need = { case: 'records', on: UPGRADES };

/** What the deployer shows of the run's release. */
interface Deployment {
  isDeployed: boolean;
  /** The objects of the new revision and the deployed one whose text has one of these words. */
  objectsWith(words: string[]): Promise<KubeObject[]>;
}

const withoutRecords = (isDeployed: boolean): Deployment => ({ isDeployed, objectsWith: async () => [] });

function objectsIn(document: string): KubeObject[] {
  try {
    const values = [...manifestsIn(Buffer.from(document))] as (KubeObject & { items?: KubeObject[] })[];
    return values.flatMap((it) => it.items ?? it).filter((it) => it?.metadata?.name);
  } catch (error) {
    if (!(error instanceof SyntaxError)) throw error;
    return [];
  }
}

async function objectsOf(store: ReleaseStore, revisions: Revision[], words: string[]): Promise<KubeObject[]> {
  const read = async (revision: Revision): Promise<KubeObject[]> =>
    (await store.read(revision))
      .documents()
      .filter((text) => words.some((word) => text.includes(word)))
      .flatMap(objectsIn);
  return (await concurrently(revisions, read, 1)).flat();
}

function unlessUnreadable(error: unknown): 'unreadable' {
  if (!hasStatus(error, 403) && !(error instanceof Refusal)) throw error;
  return 'unreadable';
}

/** Where no record can be read, Helm's own hook or a later revision shows an upgrade. */
async function underHelm(context: Context, isHelmsJob: boolean): Promise<Deployment> {
  const store = releaseStore(context.reader, storageOf({}, context));
  const head = await findOwn(store).catch(unlessUnreadable);
  if (!head) return withoutRecords(isHelmsJob || (context.revision ?? 1) > 1);
  if (head === 'unreadable') return withoutRecords(isHelmsJob || context.revision !== 1);
  const { newest } = head;
  // A preview has the new revision even where it may read no other.
  const previous = newest.status === 'deployed' ? undefined : await findPrevious(store, head).catch(unlessUnreadable);
  const revisions = typeof previous === 'object' ? [newest, previous.revision] : [newest];
  return {
    isDeployed: newest.status === 'deployed' || previous !== undefined,
    objectsWith: (words) => objectsOf(store, revisions, words),
  };
}

/** Argo CD runs the same hooks on every sync. One has been before if it has left objects, or a later hook has run. */
async function hasSynced(spec: HoldSpec, types: ResourceType[], context: Context): Promise<boolean> {
  const application = await findApplication(context, context.release);
  const { picked } = await select(context, {
    // By its last hook, even the first sync has made them.
    resources: types.flatMap((it) => (it.namespaced && context.event === 'pre-upgrade' ? it.resource : [])),
    selection: { ...spec, selector: undefined, release: undefined, all: true },
    metadataOnly: true,
    pick: (target) => (application && applicationOf(target)?.title === application.title) || undefined,
  });
  if (picked.length > 0) return true;
  const history = await loadHistory(context.reader, context.namespace);
  const signs = context.event === 'pre-upgrade' ? ['rollout', 'post-install', 'post-upgrade'] : ['post-upgrade'];
  return history.content.runs.some(
    ({ run, plan, event = '' }) => run !== context.run && plan === context.plan && signs.includes(event),
  );
}

async function findDeployment(spec: HoldSpec, types: ResourceType[], context: Context): Promise<Deployment> {
  const { reader, namespace, job } = context;
  const deployer = job && (await findDeployer(reader, namespace, job));
  return deployer === 'argocd'
    ? withoutRecords(await hasSynced(spec, types, context))
    : underHelm(context, deployer === 'helm');
}

/** The names that the selection would match among the release's objects, if only those existed. */
async function namesToCome(
  spec: HoldSpec,
  types: ResourceType[],
  rendered: KubeObject[],
  context: Context,
): Promise<string[]> {
  const [place, hasLabels] = [namespaceOf(spec, context), labelMatcher(spec.selector)];
  const addresses = rendered.flatMap(
    ({ apiVersion, kind, metadata: { name, labels, namespace = context.namespace } }) => {
      const type = types.find((it) => it.kind === kind && it.group === groupOf(apiVersion));
      const isSelected =
        type &&
        (!type.namespaced || !place || namespace === place) &&
        (spec.names?.includes(name) ?? true) &&
        (spec.release ?? context.release) === context.release &&
        hasLabels(labels);
      return isSelected ? [{ type, namespace: type.namespaced ? namespace : undefined, name }] : [];
    },
  );
  const live = await concurrently(addresses, (it) => context.reader.get(it, { metadataOnly: true }));
  // One that exists and is not selected would keep running, as when only the new revision gives it the label.
  const running = addresses.filter((_, index) => live[index]).map(({ name }) => name);
  if (!spec.names && running.length > 0) return [];
  return addresses.map(({ name }) => name).filter((name) => !running.includes(name));
}

/** A hold on a label takes an object out of the selection that found it, and a retry then misses it. */
function namesHeld(spec: HoldSpec, resources: string[], takings: Taking[]): string[] {
  const hasLabels = labelMatcher(spec.selector);
  const holds = takings.flatMap(({ ledgers }) => ledgers.flatMap(({ content }) => content.holds));
  return holds
    .filter((it) => 'fields' in it && it.fields.some(({ pointer }) => pointer.startsWith('/metadata/')))
    .filter((it) => resources.includes(it.resource) && (spec.names?.includes(it.name) ?? true) && hasLabels(it.labels))
    .map(({ name }) => name);
}

const nothingMatches = (resources: string[], namespace: string | undefined): Finding => ({
  group: '',
  kind: resources.join(','),
  namespace,
  name: '*',
  outcome: 'absent',
  reason: 'not-found',
  message: 'the selection matches nothing',
});

/** `absent` has the names and types that found nothing. In the findings, those that are no mistake are `not-deployed`. */
export async function strictnessOf(
  takings: Taking[],
  absent: Finding[],
  spec: HoldSpec,
  context: Context,
): Promise<{ strict: boolean; findings: Finding[] }> {
  const isUpgrade = Boolean(context.release) && UPGRADES.some((it) => it === context.event);
  if (!(spec.strict ?? isUpgrade)) return { strict: false, findings: absent };
  const { resources = DEFAULT_RESOURCES } = spec;
  const picked = takings.flatMap((it) => it.picked);
  const isOptional = picked.length === 0 && context.optionalNamespaces?.includes(spec.namespace ?? '');
  if (isOptional && !spec.strict) return { strict: false, findings: absent };
  const missing =
    picked.length > 0 || spec.names ? absent : [...absent, nothingMatches(resources, namespaceOf(spec, context))];
  const mayBeKept = picked.some(
    ({ object, found }) => found?.acrossNamespaces || keepMarkOn(object, { ownOnly: found?.byName, scaling: true }),
  );
  // A healthy step reads no record.
  if (missing.length === 0 && (spec.strict || !mayBeKept)) return { strict: true, findings: [] };

  const types = (await concurrently(resources, (it) => context.reader.type(it))).flatMap((it) => it ?? []);
  const deployment = isUpgrade ? await findDeployment(spec, types, context) : withoutRecords(false);
  if (!(spec.strict ?? deployment.isDeployed)) return { strict: false, findings: absent };
  const groups = missing.flatMap(({ reason, kind }) => (reason === 'not-installed' ? splitResource(kind).group : []));
  const rendered =
    missing.length > 0 ? await deployment.objectsWith([...types.map(({ kind }) => kind), ...groups]) : [];
  const toCome = await namesToCome(spec, types, rendered, context);
  const held = namesHeld(spec, resources, takings);
  const has = (names: string[], { name }: Finding): boolean =>
    names.includes(name) || (name === '*' && names.length > 0);
  const findings = missing.map((it): Finding => {
    const isNewType =
      it.reason === 'not-installed' && rendered.some(({ apiVersion }) => groupOf(apiVersion) === it.group);
    if (it.reason === 'not-found' && has(held, it))
      return { ...it, outcome: 'unchanged', reason: 'held', message: 'a hold has taken it out of the selection' };
    if (isNewType || (it.reason === 'not-found' && has(toCome, it)))
      return { ...it, reason: 'not-deployed', message: "it is in the release's manifest, and does not exist" };
    return it;
  });
  return { strict: true, findings };
}

/** On an upgrade, an `unlessUsedBy` that matches nothing is more likely misspelt than the server is unused. */
export async function checkNoUsers(users: HoldSpec, { strict }: HoldSpec, context: Context): Promise<void> {
  if (strict === false) return;
  const absent = users.names ? [nothingMatches(users.resources ?? DEFAULT_RESOURCES, namespaceOf(users, context))] : [];
  const judged = await strictnessOf([], absent, users, context);
  if (!judged.strict || !judged.findings.some(({ reason }) => reason === 'not-found')) return;
  throw new Refusal(
    'strict',
    'unlessUsedBy matches nothing, so the server may well be in use. Correct it, or give the step "strict: false" to go on regardless.',
  );
}
