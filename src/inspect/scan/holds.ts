// Every hold, with what has become of its holder's release.

import { findHead } from '../../helm/history.ts';
import { releaseStore } from '../../helm/store.ts';
import { listHolds, type StandingHold } from '../../holds/listing.ts';
import { concurrently } from '../../kube/concurrently.ts';
import { hasStatus } from '../../kube/status.ts';
import { DNS_LABEL, LABEL_VALUE } from '../../syntax/names.ts';
import { stillAsSeen } from './backends.ts';
import { type Finding, formatAge, type StepFields } from './finding.ts';
import type { Look } from './look.ts';
import { DRIVERS, type Installed, keyOfRelease } from './releases.ts';

interface Fate {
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
async function fateOf(look: Look, holder: string, releases: Map<string, Installed>): Promise<Fate | undefined> {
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

function findingOn(hold: StandingHold, fate: Fate | undefined, now: number, condition?: StepFields): Finding {
  const { group, kind, namespace, name, resource, holder, since, state, replicas, fields, recordedIn } = hold;
  const age = Number.isNaN(Date.parse(since)) ? '' : ` for ${formatAge(now - Date.parse(since))}`;
  const count = replicas === undefined ? '' : `, down from ${replicas}`;
  const place = recordedIn;
  const step = {
    ...condition,
    restore: { holder, namespace: place, resources: [resource], names: [name], ...(fields && { fields: true }) },
  };
  return {
    ...{ group, kind, namespace, name },
    reason: 'standing-hold',
    message: [`It has been held by ${holder}${age}${count}.`, STATES[state], fate?.words].filter(Boolean).join(' '),
    urgent: state === 'held' && fate?.isAbandoned,
    next: 'If no upgrade or migration still needs it held, restore it.',
    mend: { step, run: { namespace: place }, planned: false },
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
    const condition = await look.attempt(`The object of a hold by ${hold.holder} was not read`, () =>
      whileThisHold(look, hold),
    );
    return findingOn(hold, fates.get(hold.holder), look.reader.now(), condition);
  });
}
