// Every hold, with what has become of its holder's release.

import { findHead } from '../../helm/history.ts';
import { DRIVERS } from '../../helm/storage.ts';
import { releaseStore } from '../../helm/store.ts';
import { labelOf } from '../../holds/holders.ts';
import { listHolds, type StandingHold } from '../../holds/listing.ts';
import { concurrently } from '../../kube/concurrently.ts';
import { beyondEditRole } from '../../kube/edit-role.ts';
import { hasStatus } from '../../kube/status.ts';
import { DNS_LABEL, LABEL_VALUE } from '../../util/names.ts';
import { stillAsSeen } from './backends.ts';
import { type Finding, formatAge, type StepFields } from './finding.ts';
import type { Look } from './look.ts';
import { type Installed, keyOfRelease } from './releases.ts';

interface HolderStatus {
  words: string;
  /** Nothing is on its way to release the hold. */
  isAbandoned?: boolean;
}

async function statusOf(look: Look, namespace: string, release: string): Promise<string | undefined> {
  for (const driver of DRIVERS) {
    const head = await findHead(releaseStore(look.reader, { release, namespace, driver })).catch((error: unknown) => {
      if (driver === 'secret' || !hasStatus(error, 403)) throw error;
    });
    if (head) return head.newest.status;
  }
  return 'none';
}

/** A holder is `NAMESPACE/PLAN` unless a step names one, and a plan has its release's name unless it gives its own. */
async function fateOf(look: Look, holder: string, releases: Map<string, Installed>): Promise<HolderStatus | undefined> {
  const [namespace = '', name = '', extra] = holder.split('/');
  if (extra !== undefined || !name || !DNS_LABEL.test(namespace) || !LABEL_VALUE.test(name)) return undefined;
  const status =
    releases.get(holder)?.head?.newest.status ??
    (await look.attempt(`The release of holder ${holder} was not checked`, () => statusOf(look, namespace, name)));
  if (status === 'none')
    return { words: 'No Helm release has that name, so it is gone or never was one.', isAbandoned: true };
  if (status === 'uninstalled') return { words: 'That release is gone: it was uninstalled.', isAbandoned: true };
  if (status === 'failed') return { words: 'That release has failed.', isAbandoned: true };
  return status ? { words: `That release is ${status}.` } : undefined;
}

const STATES: Record<string, string> = {
  overridden: 'Someone has changed it since, so only the record stands.',
  gone: 'It no longer exists, so only the record stands.',
  releasing: 'A restore began, and has not finished.',
};

/** Its holder may later take a new hold for a new migration, and that changes the object. */
async function whileThisHold({ reader }: Look, { resource, namespace, name }: StandingHold): Promise<StepFields> {
  const type = await reader.type(resource);
  const object = type && (await reader.get({ type, namespace, name }, { metadataOnly: true }));
  if (!object) return { when: { absent: { resources: [resource], ...(namespace && { namespace }), names: [name] } } };
  return {
    when: { exists: stillAsSeen({ type, object }, object.metadata.generation ? 'generation' : 'resourceVersion') },
  };
}

type WayOut = Pick<Finding, 'next' | 'mend' | 'command'>;

const UNLESS_NEEDED = 'If no upgrade or migration still needs it held';

/** This command shows what it would write, and asks. */
const byReview = (hold: StandingHold): WayOut => ({
  next: `${UNLESS_NEEDED}, review and restore what this holder holds in namespace ${hold.recordedIn}.`,
  command: ['chartsweep', 'restore', '-n', hold.recordedIn, '--holder', labelOf(hold)],
});

/** A step that names a type vouches for it. The namespace's editors can write a hold, so it gets no more than they may do. */
async function wayOutOf(look: Look, hold: StandingHold): Promise<WayOut> {
  const { namespace, name, resource, holder, fields, recordedIn } = hold;
  const type = await look.reader.type(resource);
  const subresource = fields ? undefined : 'scale';
  if (type && (await beyondEditRole(look.reader, recordedIn, { type, namespace, subresource }))) return byReview(hold);
  const restore = {
    holder,
    namespace: recordedIn,
    resources: [resource],
    names: [name],
    ...(fields && { fields: true }),
  };
  const step = { ...(await whileThisHold(look, hold)), restore };
  return { next: `${UNLESS_NEEDED}, restore it.`, mend: { step, run: { namespace: recordedIn }, planned: false } };
}

function findingOn(hold: StandingHold, fate: HolderStatus | undefined, now: number, wayOut: WayOut): Finding {
  const { group, kind, namespace, name, holder, since, state, replicas } = hold;
  const age = Number.isNaN(Date.parse(since)) ? '' : ` for ${formatAge(now - Date.parse(since))}`;
  const count = replicas === undefined ? '' : `, down from ${replicas}`;
  return {
    ...{ group, kind, namespace, name },
    reason: 'standing-hold',
    message: [`It has been held by ${holder}${age}${count}.`, STATES[state], fate?.words].filter(Boolean).join(' '),
    urgent: state === 'held' && fate?.isAbandoned,
    ...wayOut,
  };
}

export async function findStandingHolds(look: Look, releases: Installed[]): Promise<Finding[]> {
  const { holds = [], warnings = [] } =
    (await look.attempt('Holds were not checked', () => listHolds(look.reader, look.namespace))) ?? {};
  for (const warning of warnings) look.warn(warning);
  const byKey = new Map(releases.map((it) => [keyOfRelease(it), it]));
  const holders = new Set(holds.map(({ holder }) => holder));
  const fates = new Map(await concurrently(holders, async (it) => [it, await fateOf(look, it, byKey)] as const));
  return concurrently(holds, async (hold) => {
    const wayOut = await look.attempt(`The object of a hold by ${hold.holder} was not read`, () =>
      wayOutOf(look, hold),
    );
    return findingOn(hold, fates.get(hold.holder), look.reader.now(), wayOut ?? byReview(hold));
  });
}
