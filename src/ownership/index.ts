// The one verdict on whose an object is.
import {
  describeRelease,
  isHelm,
  isSameRelease,
  markedRelease,
  programOf,
  type Release,
  writersOfMark,
} from '../helm/marks.ts';
import { type KubeObject, nameManagers } from '../kube/objects.ts';
import { shellCommand, shellWord } from '../util/shell.ts';
import { creatorOf, isByHand, isKubectl, type Rival, rivalByLabel, rivalsByFields } from './managers.ts';
import { homeOf, instanceOf } from './release.ts';
import { applicationOf, TRACKING_ID, type Tracker, type Typed, trackerOf } from './trackers.ts';

/** Whose an object is. Only `ours` may be deleted by inference, so doubt keeps it. */
export interface Ownership {
  whose: 'ours' | 'theirs' | 'unknown';
  /** Why, in words for the report. */
  evidence: string;
  /** It is unknown only because none of the wanted objects exists to compare it with. */
  uncompared?: boolean;
  /** Set when Helm's marks are the proof. `rewritten` says that Helm has written the object since it was created. */
  helm?: { release: Release; rewritten: boolean };
}

export const ours = (evidence: string): Ownership => ({ whose: 'ours', evidence });
export const theirs = (evidence: string): Ownership => ({ whose: 'theirs', evidence });
export const unproven = (evidence: string): Ownership => ({ whose: 'unknown', evidence });

/** How an object that the step wants to stay is deployed. Its deployer does not count as a rival. */
export interface Sibling {
  tracker?: Tracker;
  release?: Release;
  instance?: string;
  creator?: string;
  managers: string[];
}

/** The step that asks whether an object is its own, and what it knows. */
export interface Claimant {
  /**
   * What the step goes by.
   * - `records`: Helm's records, which speak only for what Helm still manages.
   * - `marks`: nothing but the release's marks, so they must not be copies.
   * - `selection`: the step's own filters.
   * - `owner`, `backends`: the `proof` from an ownerReference, or from the backends of a webhook configuration.
   */
  basis: 'records' | 'marks' | 'selection' | 'owner' | 'backends';
  proof?: Ownership;
  release?: Release;
  /** Programs that count as Helm for this object, besides the known ones. */
  helms?: readonly string[];
  siblings?: readonly Sibling[];
  /** The Application that deploys the run itself. When it is known, every other Application's objects are not ours. */
  application?: Tracker;
  /** The step looks across namespaces, where other releases may have the same name. */
  across?: boolean;
  /** The step has the object's name, which no program can have copied. */
  byName?: boolean;
}

export function siblingOf(target: Typed): Sibling {
  const { object } = target;
  const managers = [...rivalByLabel(object), ...rivalsByFields(object)].map(({ id }) => id);
  const creator = creatorOf(object);
  return {
    tracker: trackerOf(target),
    release: markedRelease(object),
    instance: instanceOf(object),
    creator: creator && programOf(creator.manager),
    managers,
  };
}

/** A run with no release of its own goes by that of the wanted objects, if they agree on one. */
function releaseOf({ release, siblings = [] }: Claimant): Release | undefined {
  const [first, ...others] = siblings.flatMap((it) => it.release ?? []);
  return release ?? (first && others.every((it) => isSameRelease(it, first)) ? first : undefined);
}

/** The tracker of the wanted objects. Where they have several, the release's name or label must single it out. */
function isSiblings({ title }: Tracker, { siblings = [], release }: Claimant): boolean {
  const labelled = siblings.filter(({ instance }) => release && instance === release.name);
  const unlabelled = siblings.filter(({ instance }) => !release || !instance);
  const nearest = labelled.length > 0 ? labelled : unlabelled;
  return nearest.length > 0 && nearest.every(({ tracker }) => tracker?.title === title);
}

function isOwnTracker(tracker: Tracker, object: KubeObject, claimant: Claimant): boolean {
  const { basis, release, siblings = [] } = claimant;
  if (basis === 'records') return false;
  if (claimant.application && basis !== 'owner') return tracker.title === claimant.application.title;
  if (isSiblings(tracker, claimant)) return true;
  const { application } = tracker;
  if (!application || !release) return false;
  const atHome = Boolean(object.metadata.namespace) || !application.home || application.home === release.namespace;
  if (application.name === release.name) return atHome || !application.elsewhere;
  // An Application of another name may deploy our release. Its label is the last resort: two may share a release name.
  return siblings.length === 0 && atHome && !markedRelease(object) && instanceOf(object) === release.name;
}

/** The rivals that manage none of the wanted objects. */
const strangers = (rivals: Rival[], { siblings = [] }: Claimant): Rival[] =>
  rivals.filter(({ id }) => !siblings.some(({ managers }) => managers.includes(id)));

/** Labels are proof only on what Helm, kubectl or the wanted objects' deployer has made, and nobody else applies. */
function doubtAboutCreator(object: KubeObject, claimant: Claimant): Ownership | undefined {
  const { basis, byName, siblings = [] } = claimant;
  if (byName || (basis !== 'marks' && basis !== 'selection')) return undefined;
  const isKnown = (program = ''): boolean => isKubectl(program) || siblings.some((it) => it.creator === program);
  const doubt = (evidence: string): Ownership => ({ ...unproven(evidence), uncompared: siblings.length === 0 });
  const creator = creatorOf(object);
  if (!creator) return doubt('it has no managedFields to show who made it');
  if (!isByHand(creator) && !isKnown(programOf(creator.manager)))
    return doubt(`${nameManagers([creator])} made it, which is neither Helm, kubectl nor the wanted objects' deployer`);
  const applier = strangers(rivalsByFields(object), claimant).find((it) => it.certain && !isKnown(it.program));
  return applier && doubt(applier.evidence);
}

/** A release's label that is not ours. Among wanted objects that each have their own, it tells nothing. */
function doubtAboutLabel(object: KubeObject, claimant: Claimant): Ownership | undefined {
  const { siblings = [], across } = claimant;
  const [instance, release, { namespace }] = [instanceOf(object), releaseOf(claimant), object.metadata];
  if (!instance) return undefined;
  if (instance === release?.name) {
    const isAway = across && namespace && namespace !== release.namespace;
    return isAway
      ? unproven(`it has only the label of a release ${instance}, and ${namespace} may have its own`)
      : undefined;
  }
  const wanted = new Set(siblings.flatMap((it) => it.instance ?? []));
  const isAnothers = !wanted.has(instance) && wanted.size < 2 && Boolean(release || wanted.size);
  return isAnothers ? unproven(`it has the label of release ${instance}`) : undefined;
}

function byTracker(target: Typed, claimant: Claimant): Ownership | undefined {
  const { basis, release, siblings = [], helms } = claimant;
  const tracker = trackerOf(target, helms);
  if (!tracker) return undefined;
  const { title, application } = tracker;
  if (isOwnTracker(tracker, target.object, claimant)) {
    // One deployer may well deploy several releases and several owners, so it is proof only among marks.
    if (basis === 'owner' || (!application && basis === 'backends')) return claimant.proof;
    // A mark that does not name its object may have been copied along with the release's label.
    const hasRival = basis === 'marks' && strangers(rivalByLabel(target.object), claimant).length > 0;
    const mayBeCopy = !application && (hasRival || doubtAboutCreator(target.object, claimant));
    return mayBeCopy ? undefined : ours(`${title} deploys it`);
  }
  // With nothing to compare it with, this tracker may be the very one that deploys the run.
  if (!application && siblings.length === 0 && !markedRelease(target.object)) return undefined;
  const hint =
    application && !release ? `; if this run is for that one, pass --release ${shellWord(application.name)}` : '';
  return theirs(`it belongs to ${title}${hint}`);
}

function byHelmMarks({ object }: Typed, claimant: Claimant): Ownership | undefined {
  const { basis, helms } = claimant;
  const [marked, release] = [markedRelease(object), releaseOf(claimant)];
  if (!marked) return undefined;
  const writers = writersOfMark(object);
  const isGenuine = writers.some((it) => isHelm(it, helms));
  const isOurs = release && isSameRelease(marked, release);
  // An owner hands its own marks down, and may itself be what took the object over.
  if (basis === 'owner' && (isOurs || !isGenuine)) return undefined;
  if (!isOurs) {
    const pass = shellCommand('pass', [], { '--release': marked.name, '-n': marked.namespace || undefined });
    const hint = claimant.release ? '' : `; if this run is for that release, ${pass}`;
    return theirs(`it belongs to Helm ${describeRelease(marked)}${hint}`);
  }

  const rivals = strangers(
    [...rivalByLabel(object, helms), ...(isGenuine ? rivalsByFields(object, helms) : [])],
    claimant,
  );
  const taker = rivals.find(({ certain }) => certain);
  if (taker) return theirs(`it has Helm's marks, but ${taker.evidence}`);
  if (rivals[0]) return unproven(`Helm made it, but ${rivals[0].evidence} since`);
  if (isGenuine) {
    const rewritten = writers.some(({ time = '' }) => time > (object.metadata.creationTimestamp ?? ''));
    return { ...ours(`Helm made it for ${describeRelease(marked)}`), helm: { release, rewritten } };
  }
  return unproven(`its release annotation was written by ${nameManagers(writers)}, so it may be a copy of Helm's`);
}

/** What is left when no deployer's marks have settled it. */
function byBasis({ object }: Typed, claimant: Claimant, doubt: Ownership | undefined): Ownership {
  const { basis, proof } = claimant;
  const byLabel = markedRelease(object) || basis === 'owner' ? undefined : doubtAboutLabel(object, claimant);
  if (proof) return byLabel ?? proof;
  if (basis === 'selection') return byLabel ?? doubtAboutCreator(object, claimant) ?? ours('the step selects it');
  if (doubt) return doubt;
  if (basis === 'records') return unproven("it has the release's label, but not Helm's ownership annotations");
  // Operators label what they make with their own object's name, which is often the release's.
  const [rival] = strangers(rivalByLabel(object), claimant);
  if (rival) return theirs(`it has the release's label, but ${rival.evidence}`);
  const isCopy = object.metadata.annotations?.[TRACKING_ID] !== undefined;
  if (isCopy) return unproven("its marks are copies: Argo CD's names another object");
  return byLabel ?? doubtAboutCreator(object, claimant) ?? ours("it has the release's label");
}

export function ownershipOf(target: Typed, claimant: Claimant): Ownership {
  const [tracked, marked] = [byTracker(target, claimant), byHelmMarks(target, claimant)];
  if (tracked?.whose === 'theirs') return tracked;
  const [named, release] = [markedRelease(target.object), releaseOf(claimant)];
  // Helm's marks outlive a move to another deployer, but those of another release still say that it is contested.
  const isContested = marked?.whose === 'theirs' && !(named && release && isSameRelease(named, release));
  if (tracked && !isContested) return tracked;
  return marked && marked.whose !== 'unknown' ? marked : byBasis(target, claimant, marked);
}

/** Why a Service that a webhook calls is not the claimant's. One that nobody claims may well be. */
export function objectionToBackend(service: Typed, claimant: Claimant): string | undefined {
  const [marked, release] = [markedRelease(service.object), releaseOf(claimant)];
  if (marked && release && isSameRelease(marked, release)) return undefined;
  const { whose, evidence } = ownershipOf(service, { ...claimant, basis: 'backends', proof: ours('nobody claims it') });
  if (whose !== 'ours') return evidence;
  if (release && instanceOf(service.object) === release.name) return undefined;
  // On an object to delete, a mark with nothing to compare it with is no objection. Here nothing else speaks for us.
  const [tracker, operator] = [trackerOf(service), service.object.metadata.labels?.['olm.owner']];
  if (tracker && !isOwnTracker(tracker, service.object, claimant)) return `it belongs to ${tracker.title}`;
  return operator && `OLM deploys it for ${operator}`;
}

/** Why an object that only a selector matches is a neighbour's. Anything else is the step's to take. */
export function neighbourOf(target: Typed, release: Release, application?: Tracker): Ownership | undefined {
  const [marked, tracker] = [markedRelease(target.object), applicationOf(target)];
  if (tracker && !isOwnTracker(tracker, target.object, { basis: 'selection', release, application }))
    return theirs(`it belongs to ${tracker.title}`);
  if (!marked && !tracker && instanceOf(target.object) === release.name)
    return doubtAboutLabel(target.object, { basis: 'selection', release, across: true });
  return marked && !isSameRelease(marked, release)
    ? theirs(`it belongs to Helm ${describeRelease(marked)}`)
    : undefined;
}

/** Whether an object that a step selects by `release` is still that release's. Doubt does not count against a selection. */
export function ownershipIn(target: Typed, name: string, application?: Tracker): Ownership | undefined {
  const release = { name, namespace: homeOf(target) };
  const ownership = ownershipOf(target, { basis: 'selection', release, application, byName: true });
  return ownership.whose === 'unknown' ? undefined : ownership;
}
