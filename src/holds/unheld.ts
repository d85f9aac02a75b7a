// An object's hold ends with it, so its backup must have the count and the fields that it was held from.

import { refOfTarget } from '../change/builders.ts';
import type { Change, Target } from '../change/change.ts';
import { type FieldEdit, withFields } from '../change/writes/set-fields.ts';
import { addressOf, type Reader, type WithText } from '../kube/client.ts';
import { concurrently } from '../kube/concurrently.ts';
import { apiVersionOf, describe, type KubeObject } from '../kube/objects.ts';
import { hasStatus } from '../kube/status.ts';
import { hasTwoViews } from '../kube/versions.ts';
import type { Grant } from '../rbac/permissions.ts';
import { isLeftToController } from '../resources/index.ts';
import {
  COUNT_STORE,
  type CountHold,
  FIELD_STORE,
  type FieldHold,
  type Hold,
  type HoldStore,
  isOnCount,
  loadHoldStore,
} from '../state/holds.ts';
import { Refusal } from '../util/errors.ts';
import { parseExactly, stringifyExactly } from '../util/json.ts';
import { shellCommand } from '../util/shell.ts';
import { resume } from './counts.ts';
import { markingNamespaces } from './field-marks.ts';
import { wayBack } from './fields.ts';
import { SCALED_OBJECTS } from './steps.ts';

/** What a step that deletes needs where it looks. Any plan may hold an object of any type. */
export const UNHELD_PERMISSIONS: Grant[] = [
  { of: ['configmaps'], verbs: ['get'], names: [COUNT_STORE, FIELD_STORE] },
  { of: ['secrets'], verbs: ['get'], names: [FIELD_STORE] },
];

/** Gives an object as it was before any hold: its body, and the count that it was held from. */
type Unheld = (deletion: Change, body: WithText) => { body: WithText; count?: number };

/** The holds of one hold store by UID. There are none if it could not be read. */
type Holds = { byUid: Map<string, Hold>; error?: unknown };

async function readHolds(reader: Reader, store: Pick<HoldStore, 'namespace' | 'name'>): Promise<Holds> {
  try {
    const { holds } = (await loadHoldStore(reader, store)).content;
    return { byUid: new Map(holds.map((hold) => [hold.uid, hold])) };
  } catch (error) {
    return { byUid: new Map(), error };
  }
}

function withEdits(body: WithText, edits: FieldEdit[]): WithText {
  if (edits.length === 0) return body;
  const text = stringifyExactly(withFields(parseExactly<KubeObject>(body.text), edits, undefined));
  return { object: withFields(body.object, edits, undefined), text };
}

/** A hold on a workload's count also pauses its ScaledObject. These edits take that pause out. */
function unpausing({ type, object: { metadata } }: Target, holds: Hold[]): FieldEdit[] {
  const keda = holds.filter(isOnCount).find((it) => it.keda?.name === metadata.name)?.keda;
  const write = resume({ type, object: { metadata } }, keda)?.write;
  return write?.verb === 'set' ? write.fields : [];
}

/** A hold's pointers are for the preferred version, if a conversion webhook renames fields. It then has to be saved in that. */
async function renamedView(reader: Reader, { type, object }: Change): Promise<WithText | undefined> {
  const view = await reader.get(addressOf(type, object));
  if (view?.apiVersion !== apiVersionOf(type)) return undefined;
  return reader.getWithText(addressOf({ ...type, storage: undefined }, object));
}

function heldElsewhere(change: Change, namespace: string): Refusal {
  const command = shellCommand('chartsweep holds', [], { '-n': namespace });
  return new Refusal(
    'held',
    `${describe(refOfTarget(change))} is held from namespace ${namespace}, whose holds this run cannot read, so its backup would lack its earlier values. Restore it first. To see its holder, run: ${command}`,
  );
}

/**
 * Reads the hold stores that may hold these objects. One that cannot be read goes to `unreadable`, if it matters to an object.
 * The holds on cluster-scoped objects are in `home`, or where their marks say.
 */
export async function unheldBodies(
  reader: Reader,
  deletions: Change[],
  home: string,
  unreadable: (error: unknown) => void,
): Promise<Unheld> {
  const homeOf = ({ object }: Change): string => object.metadata.namespace ?? home;
  const elsewhere = (object: KubeObject): string[] =>
    object.metadata.namespace ? [] : [...new Set(markingNamespaces(object))].filter((it) => it !== home);
  const held = deletions.filter(({ type, object }) => !isLeftToController(type, object));
  const counted = new Set(held.filter(({ type }) => type.scalable || type.resource === SCALED_OBJECTS).map(homeOf));
  const [fields, counts] = [new Map<string, Holds>(), new Map<string, Holds>()];
  // One namespace's hold stores are read in turn, which is quicker than opening a second connection.
  await concurrently(new Set(held.flatMap((it) => [homeOf(it), ...elsewhere(it.object)])), async (namespace) => {
    fields.set(namespace, await readHolds(reader, { namespace, name: FIELD_STORE }));
    if (counted.has(namespace)) counts.set(namespace, await readHolds(reader, { namespace, name: COUNT_STORE }));
  });
  const isHeld = ({ object }: Change): boolean =>
    [...fields.values()].some(({ byUid }) => byUid.has(object.metadata.uid));
  const renamed = deletions.filter((it) => hasTwoViews(it.type) && isHeld(it));
  const views = new Map(await concurrently(renamed, async (it) => [it, await renamedView(reader, it)] as const));

  function heldFieldsIn(namespace: string, change: Change, object: KubeObject): FieldEdit[] {
    const holds = fields.get(namespace);
    const isHidden = namespace !== homeOf(change) && (!holds || hasStatus(holds.error, 403));
    if (isHidden || holds?.error) unreadable(isHidden ? heldElsewhere(change, namespace) : holds?.error);
    const hold = holds?.byUid.get(object.metadata.uid) as FieldHold | undefined;
    return hold ? wayBack({ ...hold, holders: [] }, object).edits : [];
  }

  return (change, stored) => {
    const body = views.get(change) ?? stored;
    const { type } = change;
    const { object } = body;
    if (isLeftToController(type, object)) return { body };
    const edits = [homeOf(change), ...elsewhere(object)].flatMap((it) => heldFieldsIn(it, change, object));
    const { byUid, error } = counts.get(homeOf(change)) ?? {};
    const isScaler = type.resource === SCALED_OBJECTS;
    const { replicas } = (object.spec ?? {}) as { replicas?: number };
    if (error && (isScaler || (type.scalable && !replicas))) unreadable(error);
    if (isScaler) edits.push(...unpausing({ type, object }, [...(byUid?.values() ?? [])]));
    const hold = byUid?.get(object.metadata.uid) as CountHold | undefined;
    // A type may keep its count elsewhere, and an admission webhook may have made another count of our 0.
    return { body: withEdits(body, edits), count: !replicas || replicas === hold?.leftAt ? hold?.replicas : undefined };
  };
}
