// What a CRD's objects would lose, since the API server drops every field that a version's schema lacks.
import { isDeepStrictEqual } from 'node:util';
import {
  type Definition,
  type DefinitionSpec,
  preferredVersionOf,
  servedTypeOf,
  storageVersionOf,
} from '../kinds/definition.ts';
import { fullestValue, KEEPS_UNKNOWN, prunedFields, type Schema, withoutDefaults } from '../kinds/pruning.ts';
import type { Reader } from '../kube/client.ts';
import { describe, type ResourceType, refOf } from '../kube/objects.ts';
import { ApiError } from '../kube/status.ts';
import { listSome } from '../syntax/text.ts';

/** The objects that are stored as `from` pass through the schema of `to`. */
interface Passage {
  from: string;
  to: string;
  before: Schema;
  after: Schema;
  /** The schema of `to` today, if the objects already pass through it. What it drops is no new loss. */
  already?: Schema;
}

const hasWebhook = ({ conversion }: DefinitionSpec): boolean => conversion?.strategy === 'Webhook';

function schemaOf({ versions, preserveUnknownFields }: DefinitionSpec, version: string): Schema | undefined {
  if (preserveUnknownFields) return { [KEEPS_UNKNOWN]: true };
  return versions.find(({ name }) => name === version)?.schema?.openAPIV3Schema;
}

function passage(live: DefinitionSpec, from: string, wanted: DefinitionSpec, to: string): Passage[] {
  const [before, after] = [schemaOf(live, from), schemaOf(wanted, to)];
  return before && after && !isDeepStrictEqual(before, after) ? [{ from, to, before, after }] : [];
}

const isServed = ({ spec }: Definition, version: string): boolean =>
  spec.versions.some(({ name, served }) => served && name === version);

function lostFields(value: unknown, { after, already }: Passage): string[] {
  const known = already ? prunedFields(value, already) : [];
  return prunedFields(value, after).filter((field) => !known.some((it) => `${field}/`.startsWith(`${it}/`)));
}

const fieldsAtRisk = (way: Passage): string[] => lostFields(fullestValue(way.before, way.after), way);

async function lossOfObjects(reader: Reader, live: Definition, way: Passage): Promise<string | undefined> {
  const type = { ...servedTypeOf(live), version: way.from };
  const losses = await reader.list(type, {}, (object) => {
    const fields = lostFields(withoutDefaults(object, way.before), way);
    return fields.length ? `${describe(refOf(type, object))} would lose ${listSome(fields, 3)}` : undefined;
  });
  return losses.length ? `${listSome(losses, 3, '; ')}, which ${way.to} lacks` : undefined;
}

/** In a rehearsal, the version that an earlier step would add is not served yet, and seems to have no objects. */
async function hasObjects(reader: Reader, type: ResourceType): Promise<boolean> {
  const anyIn = async (it?: ResourceType): Promise<boolean> =>
    it !== undefined && (await reader.list(it, { metadataOnly: true }, () => true)).length > 0;
  return (await anyIn(type)) || anyIn(await reader.type(type.resource));
}

async function lossUnseen(reader: Reader, live: Definition, way: Passage): Promise<string | undefined> {
  const fields = fieldsAtRisk(way);
  if (fields.length === 0 || !(await hasObjects(reader, servedTypeOf(live)))) return undefined;
  return `${way.to} lacks ${listSome(fields, 3)}, and ${way.from} is not served, so it is not known whether an object has that`;
}

/** With no webhook, a conversion changes only the apiVersion. */
export async function lossInMigration(reader: Reader, live: Definition): Promise<string | undefined> {
  const { spec, status } = live;
  if (hasWebhook(spec)) return undefined;
  for (const to of new Set([storageVersionOf(spec) ?? '', servedTypeOf(live).version])) {
    for (const way of status?.storedVersions?.flatMap((from) => passage(spec, from, spec, to)) ?? []) {
      const loss = await (isServed(live, way.from) ? lossOfObjects : lossUnseen)(reader, live, way);
      if (loss) return loss;
    }
  }
  return undefined;
}

/** With no webhook to carry its fields over, a write takes an object through these versions' schemas. */
const writtenThrough = (spec: DefinitionSpec): string[] =>
  hasWebhook(spec) ? [] : [storageVersionOf(spec), preferredVersionOf(spec)].flatMap((it) => it ?? []);

/** An object is also read through the schema that it was stored with. */
function newPassages({ spec, status }: Definition, wanted: DefinitionSpec): Passage[] {
  // Only some writes pass through the preferred version. Once it is the storage version, all do.
  const becomesStorage = (to: string): boolean => to === storageVersionOf(wanted) && to !== storageVersionOf(spec);
  const passesAlready = ({ to }: Passage): boolean => writtenThrough(spec).includes(to) && !becomesStorage(to);
  return (status?.storedVersions ?? [])
    .flatMap((from) => [...new Set([from, ...writtenThrough(wanted)])].flatMap((to) => passage(spec, from, wanted, to)))
    .map((way) => (passesAlready(way) ? { ...way, already: schemaOf(spec, way.to) } : way))
    .filter(({ already, after }) => !isDeepStrictEqual(already, after));
}

export interface Risk {
  /** What an object is known to lose. */
  loses?: string;
  /** What the objects may lose, where they could not be read. */
  warning?: string;
}

/** The RBAC that is derived for a CRD does not reach its objects, so they are read only if the account may. */
export async function riskOfRedefining(reader: Reader, live: Definition, wanted: DefinitionSpec): Promise<Risk> {
  const { name } = live.metadata;
  const ways = newPassages(live, wanted);
  const mayList = ways.length > 0 && (await reader.may({ resource: name, verb: 'list' }));
  const unseen = ways.filter(({ from }) => !mayList || !isServed(live, from));
  for (const way of ways.filter((it) => !unseen.includes(it))) {
    const loses = await lossOfObjects(reader, live, way).catch((error: unknown) => {
      // The new definition may be what mends a conversion webhook that is down.
      if (!(error instanceof ApiError)) throw error;
      unseen.push(way);
    });
    if (loses) return { loses };
  }
  const lacks = unseen.flatMap((way) => {
    const fields = fieldsAtRisk(way);
    return fields.length ? `${way.to} lacks ${listSome(fields, 3)}` : [];
  });
  const warnings = [
    lacks.length > 0 &&
      `${listSome([...new Set(lacks)], 3, '; ')}. Its objects could not be read. One that has such a field loses it at its next write.`,
    hasWebhook(live.spec) &&
      !hasWebhook(wanted) &&
      wanted.versions.length > 1 &&
      'its conversion webhook is removed, so objects are no longer converted between its versions.',
  ].flatMap((warning) => (warning ? `CustomResourceDefinition ${name}: ${warning}` : []));
  return warnings.length ? { warning: warnings.join(' ') } : {};
}
