// An object's hold ends with it, so its backup must have the count and the fields that it was held from.

import { refOfTarget } from '../change/builders.ts';
import type { Change } from '../change/change.ts';
import { type FieldEdit, withFields } from '../change/writes/set-fields.ts';
import { addressOf, type Reader, type WithText } from '../kube/client.ts';
import { concurrently, groupBy } from '../kube/concurrently.ts';
import { apiVersionOf, describe, type KubeObject } from '../kube/objects.ts';
import { hasStatus } from '../kube/status.ts';
import { hasTwoViews } from '../kube/versions.ts';
import type { Grant } from '../rbac/permissions.ts';
import { isLeftToController } from '../resources/index.ts';
import { COUNT_STORE, type CountHold, FIELD_STORE, type Hold, holdStoreReader, isOnCount } from '../state/holds.ts';
import { Refusal } from '../util/errors.ts';
import { parseExactly, stringifyExactly } from '../util/json.ts';
import { shellCommand } from '../util/shell.ts';
import { markingNamespaces } from './field-marks.ts';
import { wayBack } from './held-fields.ts';
import { KEDA_PERMISSION, resume } from './keda.ts';

/** What a step that deletes needs where it looks. Any plan may hold an object of any type. */
export const UNHELD_PERMISSIONS: Grant[] = [
  { of: ['configmaps'], verbs: ['get'], names: [COUNT_STORE, FIELD_STORE] },
  { of: ['secrets'], verbs: ['get'], names: [FIELD_STORE] },
];

const [SCALED_OBJECTS] = KEDA_PERMISSION.of;

/** Gives an object as it was before any hold: its body, and the count that it was held from. */
type Unheld = (deletion: Change, body: WithText) => { body: WithText; count?: number };

/** The holds of one hold store by UID, or why they could not be read. */
type Holds = { byUid: Map<string, Hold> } | { error: unknown };

function withEdits(body: WithText, edits: FieldEdit[]): WithText {
  if (edits.length === 0) return body;
  const text = stringifyExactly(withFields(parseExactly<KubeObject>(body.text), edits, undefined));
  return { object: withFields(body.object, edits, undefined), text };
}

/** A type may keep its count elsewhere, and an admission webhook may have made another count of our 0. */
function isAtHeldCount({ spec }: KubeObject, { leftAt }: CountHold): boolean {
  const { replicas } = (spec ?? {}) as { replicas?: number };
  return !replicas || replicas === leftAt;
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
  const keyOf = ({ object }: Change, name: string): string => `${object.metadata.namespace ?? home}/${name}`;
  const elsewhere = (object: KubeObject): string[] =>
    object.metadata.namespace ? [] : [...new Set(markingNamespaces(object))].filter((it) => it !== home);
  const keys = deletions.flatMap((it) => {
    if (isLeftToController(it.type, it.object)) return [];
    const counted = it.type.scalable || it.type.resource === SCALED_OBJECTS;
    const marked = elsewhere(it.object).map((namespace) => `${namespace}/${FIELD_STORE}`);
    return [keyOf(it, FIELD_STORE), ...marked, ...(counted ? [keyOf(it, COUNT_STORE)] : [])];
  });
  async function read(key: string): Promise<[string, Holds]> {
    const [namespace, name] = key.split('/');
    try {
      const holds = (await holdStoreReader(reader).read(namespace, name)).flatMap(({ content }) => content.holds);
      return [key, { byUid: new Map(holds.map((hold) => [hold.uid, hold])) }];
    } catch (error) {
      return [key, { error }];
    }
  }
  const stores = new Map<string, Holds>();
  // One namespace's hold stores are read in turn, which is quicker than opening a second connection.
  await concurrently(groupBy([...new Set(keys)], (key) => key.split('/')[0]).values(), async (own) => {
    for (const key of own) stores.set(...(await read(key)));
  });
  const isHeld = ({ object }: Change): boolean =>
    [...stores].some(
      ([key, holds]) => key.endsWith(FIELD_STORE) && 'byUid' in holds && holds.byUid.has(object.metadata.uid),
    );
  const views = new Map(
    await concurrently(
      deletions.filter((it) => hasTwoViews(it.type) && isHeld(it)),
      async (change) => [change, await renamedView(reader, change)] as const,
    ),
  );
  function holdsFor(change: Change, name: string, matters = true): Map<string, Hold> | undefined {
    const holds = stores.get(keyOf(change, name));
    if (!holds || 'byUid' in holds) return holds?.byUid;
    if (matters) unreadable(holds.error);
    return undefined;
  }

  function holdsElsewhere(change: Change, namespace: string): Map<string, Hold> | undefined {
    const holds = stores.get(`${namespace}/${FIELD_STORE}`);
    if (holds && 'byUid' in holds) return holds.byUid;
    unreadable(!holds || hasStatus(holds.error, 403) ? heldElsewhere(change, namespace) : holds.error);
    return undefined;
  }

  /** A hold on a workload's count also pauses its ScaledObject. */
  function unpausing(change: Change, { metadata }: KubeObject): FieldEdit[] {
    const holds = [...(holdsFor(change, COUNT_STORE)?.values() ?? [])].filter(isOnCount);
    const keda = holds.find((it) => it.keda?.name === metadata.name)?.keda;
    const write = resume({ type: change.type, object: { metadata } }, keda)?.write;
    return write?.verb === 'set' ? write.fields : [];
  }

  return (change, stored) => {
    const body = views.get(change) ?? stored;
    const { type } = change;
    const { object } = body;
    if (isLeftToController(type, object)) return { body };
    const ofFields = [
      holdsFor(change, FIELD_STORE),
      ...elsewhere(object).map((it) => holdsElsewhere(change, it)),
    ].flatMap((holds) => holds?.get(object.metadata.uid) ?? []);
    const edits = [
      ...ofFields.flatMap((hold) => (isOnCount(hold) ? [] : wayBack({ ...hold, holders: [] }, object).edits)),
      ...(type.resource === SCALED_OBJECTS ? unpausing(change, object) : []),
    ];
    const isRunning = Boolean((object.spec as { replicas?: number } | undefined)?.replicas);
    const hold = type.scalable ? holdsFor(change, COUNT_STORE, !isRunning)?.get(object.metadata.uid) : undefined;
    const count = hold && isOnCount(hold) && isAtHeldCount(object, hold) ? hold.replicas : undefined;
    return { body: withEdits(body, edits), count };
  };
}
