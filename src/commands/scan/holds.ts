// Every hold, with what has become of its holder's release.

import { findHead } from '../../helm/history.ts';
import type { Driver } from '../../helm/storage.ts';
import { releaseStore } from '../../helm/store.ts';
import { labelOf } from '../../holds/holders.ts';
import { listHolds, type StandingHold } from '../../holds/observe.ts';
import { concurrently } from '../../kube/concurrently.ts';
import { beyondEditRole } from '../../kube/edit-role.ts';
import { unlessForbidden } from '../../kube/status.ts';
import { DNS_LABEL, LABEL_VALUE } from '../../util/names.ts';
import { type Advice, asSeen, attempt, type Finding, formatAge, type Scan } from './check.ts';
import { type Installed, keyOfRelease } from './releases.ts';

/** With a release in one of these states, nothing is on its way to end the hold. */
const ABANDONED: Record<string, string> = {
  none: 'No Helm release has that name, so it is gone or never was one.',
  uninstalled: 'That release is gone: it was uninstalled.',
  failed: 'That release has failed.',
};

/** A holder is `NAMESPACE/PLAN` unless a step names one, and a plan has its release's name unless it gives its own. */
async function statusOfHolder(scan: Scan, holder: string, releases: Installed[]): Promise<string | undefined> {
  const [namespace = '', release = '', extra] = holder.split('/');
  if (extra !== undefined || !release || !DNS_LABEL.test(namespace) || !LABEL_VALUE.test(release)) return undefined;
  const known = releases.findLast((it) => keyOfRelease(it) === holder)?.head;
  if (known) return known.newest.status;
  const headIn = (driver: Driver) => findHead(releaseStore(scan.reader, { release, namespace, driver }));
  const head = (await headIn('secret')) ?? (await headIn('configmap').catch(unlessForbidden));
  return head?.newest.status ?? 'none';
}

const STATES: Record<string, string> = {
  overridden: 'Someone has changed it since, so only the record stands.',
  gone: 'It no longer exists, so only the record stands.',
  releasing: 'A restore began, and has not finished.',
};

const UNLESS_NEEDED = 'If no upgrade or migration still needs it held';

/** This command shows what it would write, and asks. */
const byReview = (hold: StandingHold): Advice => ({
  next: `${UNLESS_NEEDED}, review and restore what this holder holds in namespace ${hold.recordedIn}.`,
  command: ['chartsweep', 'restore', '-n', hold.recordedIn, '--holder', labelOf(hold)],
});

/** A step that names a type vouches for it. The namespace's editors can write a hold, so it gets no more than they may do. */
async function adviceOn(scan: Scan, hold: StandingHold): Promise<Advice> {
  const { namespace, name, resource, holder, fields, recordedIn } = hold;
  const type = await scan.reader.type(resource);
  const subresource = fields ? undefined : 'scale';
  if (type && (await beyondEditRole(scan.reader, recordedIn, { type, namespace, subresource }))) return byReview(hold);
  const object = type && (await scan.reader.get({ type, namespace, name }, { metadataOnly: true }));
  // By the time that the step is run, its holder may have taken a new hold. That changes the object.
  const when = object
    ? { exists: asSeen({ type, object }, object.metadata.generation ? 'generation' : 'resourceVersion') }
    : { absent: { resources: [resource], ...(namespace && { namespace }), names: [name] } };
  const restore = { holder, namespace: recordedIn, resources: [resource], names: [name] };
  const step = { when, restore: fields ? { ...restore, fields: true } : restore };
  return { next: `${UNLESS_NEEDED}, restore it.`, fix: { step, run: { namespace: recordedIn }, planned: false } };
}

async function findingOn(scan: Scan, hold: StandingHold, status: string | undefined): Promise<Finding> {
  const { group, kind, namespace, name, holder, since, state, replicas } = hold;
  const age = Number.isNaN(Date.parse(since)) ? '' : ` for ${formatAge(scan.reader.now() - Date.parse(since))}`;
  const count = replicas === undefined ? '' : `, down from ${replicas}`;
  const ofRelease = status && (ABANDONED[status] ?? `That release is ${status}.`);
  const advice = await attempt(scan, `The object of a hold by ${holder} was not read`, adviceOn(scan, hold));
  return {
    ...{ group, kind, namespace, name },
    reason: 'standing-hold',
    message: [`It has been held by ${holder}${age}${count}.`, STATES[state], ofRelease].filter(Boolean).join(' '),
    urgent: state === 'held' && Boolean(status && ABANDONED[status]),
    ...(advice ?? byReview(hold)),
  };
}

export async function findStandingHolds(scan: Scan, known: Promise<Installed[]>): Promise<Finding[]> {
  const listed = await attempt(scan, 'Holds were not checked', listHolds(scan.reader, scan.namespace));
  if (!listed) return [];
  for (const warning of listed.warnings) scan.gaps.add(warning);
  const releases = await known;
  const statuses = new Map<string, string | undefined>();
  await concurrently(new Set(listed.holds.map(({ holder }) => holder)), async (holder) => {
    const leftOut = `The release of holder ${holder} was not checked`;
    statuses.set(holder, await attempt(scan, leftOut, statusOfHolder(scan, holder, releases)));
  });
  return concurrently(listed.holds, (hold) => findingOn(scan, hold, statuses.get(hold.holder)));
}
