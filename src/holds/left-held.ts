// What a restore leaves held because of a wrong name or selection. That must not pass for "nothing to do".

import type { Context, Decision, Finding } from '../change/change.ts';
import { select } from '../change/select.ts';
import { groupBy } from '../kube/concurrently.ts';
import { describe } from '../kube/objects.ts';
import type { HoldSpec } from '../resources/scope.ts';
import { hasFilter, namespaceOf } from '../resources/selection.ts';
import { type Claim, claimsOn, type Holder, isOnCount, keyOfStore, refOfHold } from '../state/holds.ts';
import { isDelete, isRollback } from '../util/events.ts';
import { listSome } from '../util/text.ts';
import { hasSelection } from './fields.ts';
import { identityOf, isSameHolder, isUnnamed, labelOf, restoreCommand } from './holders.ts';
import type { Placed } from './observe.ts';
import { holdMatcher, type Reach } from './servers.ts';

type Standing = Placed & { claim: Claim };
type Verdict = Required<Pick<Decision, 'findings' | 'warnings'>>;

function standingIn(reaches: Reach[]): Standing[] {
  const stores = new Map(reaches.map(({ store }) => [keyOfStore(store), store]));
  return [...stores.values()].flatMap((store) =>
    store.content.holds.flatMap((hold) => claimsOn(hold).map((claim) => ({ store, hold, claim }))),
  );
}

function verdictOn(left: Standing[], why: string, fails: boolean): Verdict {
  const wayOut = ({ store, claim }: Standing): string =>
    `To bring it back, run: ${restoreCommand(claim, store.namespace)}`;
  const cause = ({ claim }: Standing): string => `held by ${labelOf(claim)}, ${why}.`;
  if (fails) {
    const findings = left.map(
      (it): Finding => ({
        ...refOfHold(it.store, it.hold),
        outcome: 'failed',
        reason: 'left-held',
        message: `it stays ${cause(it)} ${wayOut(it)}`,
      }),
    );
    return { findings, warnings: [] };
  }
  const warnings = [...groupBy(left, wayOut)].map(([command, own]) => {
    const names = listSome(own.map(({ store, hold }) => describe(refOfHold(store, hold))));
    return `Left alone: ${names}, ${cause(own[0])} ${command}`;
  });
  return { findings: [], warnings };
}

function looksIn(step: HoldSpec, namespace: string, context: Context): boolean {
  return !hasSelection(step) || (namespaceOf(step, context) ?? namespace) === namespace;
}

/** A selection that has been restored already still matches objects. One with a mistake in it matches none. */
async function selectsNothing(places: HoldSpec[], context: Context): Promise<boolean> {
  for (const { resources = [], ...place } of places) {
    const selection = hasFilter(place) ? place : { ...place, all: true };
    const { picked } = await select(context, { resources, selection, metadataOnly: true, pick: () => true });
    if (picked.length > 0) return false;
  }
  return true;
}

/** The holder's own holds that none of the plan's restore steps selects. */
async function unselected(
  own: Standing[],
  isIdle: boolean,
  holders: Holder[],
  places: HoldSpec[],
  context: Context,
): Promise<Verdict> {
  const { restores = [] } = context;
  const left = own.filter(({ store, hold }) => {
    // A cluster-scoped object's hold store is at home, wherever the step looks.
    const isAnywhere = !isOnCount(hold) && hold.clusterScoped;
    return !restores.some((step) => holdMatcher(step)(hold) && (isAnywhere || looksIn(step, store.namespace, context)));
  });
  const elsewhere = ((await context.heldPlaces?.()) ?? []).flatMap(({ namespace, holders: there }) => {
    const holder = there.find((it) => holders.some((one) => isSameHolder(one, it)));
    const isSeen = own.some(({ store }) => store.namespace === namespace);
    return holder && !isSeen && !restores.some((step) => looksIn(step, namespace, context))
      ? { namespace, holder }
      : [];
  });
  const fails = isIdle && left.length + elsewhere.length > 0 && (await selectsNothing(places, context));
  const verdict = verdictOn(left, "and no restore step's selection has it", fails);
  for (const { namespace, holder } of elsewhere) {
    const message = `${labelOf(holder)} took holds in namespace ${namespace}, where no restore step looks. To end them, run: ${restoreCommand(holder, context.namespace, true)}`;
    if (!fails) verdict.warnings.push(message);
    else
      verdict.findings.push({
        group: '',
        kind: 'Namespace',
        name: namespace,
        outcome: 'failed',
        reason: 'left-held',
        message,
      });
  }
  return verdict;
}

/** What a plan that stops nothing selects, and other holders hold. It is a mistake unless its own name has held something. */
async function ofOthers(others: Standing[], spec: HoldSpec, context: Context): Promise<Verdict> {
  const isSelected = holdMatcher(spec);
  const left = others.filter(({ hold, claim }) => isSelected(hold) && !claim.shared);
  const hasHeld = ((await context.heldPlaces?.()) ?? []).some(({ plan }) => plan === context.plan);
  const isHook = Boolean(context.release && context.event);
  const why = `and this step is for ${labelOf(identityOf(spec, context))}`;
  return verdictOn(left, why, !hasHeld && !spec.holder && !isHook);
}

/** `places` are where the step looks, and `reaches` what it found there. */
export async function leftHeld(
  spec: HoldSpec,
  { reaches, places, holders }: { reaches: Reach[]; places: HoldSpec[]; holders: Holder[] },
  context: Context,
): Promise<Verdict> {
  const { event, done, takers } = context;
  const verdicts: Verdict[] = [];
  const standing = standingIn(reaches);
  const isOwn = ({ claim }: Standing): boolean => holders.some((it) => isSameHolder(it, claim));
  const others = standing.filter((it) => !isOwn(it));
  if (isUnnamed(context) && !spec.holder) {
    const namesakes = others.filter(({ claim }) => claim.holder === holders[0]?.holder);
    verdicts.push(verdictOn(namesakes, 'another plan with no name, or an earlier form of this one', false));
  }
  // After a failure a plan may mean to bring back only a part, and a rollback or an uninstall must go on.
  const isMeantToEnd = !(
    context.failing ||
    context.ending ||
    event === 'failure' ||
    isRollback(event) ||
    isDelete(event)
  );
  if (isMeantToEnd && done.length === 0) {
    const isIdle = !standing.some(({ store, hold, claim }) =>
      reaches.some(
        (it) =>
          keyOfStore(it.store) === keyOfStore(store) &&
          (it.matches?.(hold, claim) || (claim.shared && it.starts?.(hold))),
      ),
    );
    if (hasSelection(spec) || spec.resources)
      verdicts.push(await unselected(standing.filter(isOwn), isIdle, holders, places, context));
    if (isIdle && takers.length === 0) verdicts.push(await ofOthers(others, spec, context));
  }
  return {
    findings: verdicts.flatMap(({ findings }) => findings),
    warnings: [...new Set(verdicts.flatMap(({ warnings }) => warnings))],
  };
}
