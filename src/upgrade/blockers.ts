// What a forecast reports of an object that would stop Helm, and the way past it.
import { dump } from 'js-yaml';
import type { Rendered } from '../helm/manifest.ts';
import { describeRelease, isSameRelease, markedRelease, marksOf, type Release } from '../helm/marks.ts';
import type { Revision } from '../helm/store.ts';
import type { Ref } from '../kube/objects.ts';
import { isMissingNamespace, isWebhookDown } from '../kube/status.ts';
import { claimLoss, POD_KEEPERS, whyNeverRecreated } from '../resources/re-creation.ts';
import { stringifyExactly } from '../util/json.ts';
import { parseObjectName } from '../util/names.ts';
import { missingFrom } from '../util/paths.ts';
import { shellCommand } from '../util/shell.ts';
import { listSome } from '../util/text.ts';
import { type Field, shown } from './fields.ts';
import type { Found } from './lookup.ts';
import { isNative } from './sent.ts';
import type { Write } from './sequence.ts';
import { needsRecreation, type Rejection, type Verdict } from './verdict.ts';

export interface Blocker extends Ref {
  reason: Rejection['reason'] | 'not-owned' | 'unknown-type' | 'removed-api' | 'pending-release';
  message: string;
  fix: string;
  fields?: Field[];
  /** The step that removes it, if that needs no judgement. */
  step?: { recreate: { resources: string[]; names: string[]; namespace?: string; clusterScoped?: boolean } };
}

export interface Unchecked extends Ref {
  message: string;
}

export function pendingRelease(
  record: Ref,
  { name, namespace }: Release,
  { number, status }: Revision,
  base?: number,
): Blocker {
  const way =
    status === 'uninstalling'
      ? shellCommand('helm uninstall', [name], { '-n': namespace })
      : shellCommand('helm rollback', [name, String(base ?? number)], { '-n': namespace });
  return {
    ...record,
    reason: 'pending-release',
    message: `Revision ${number} is ${status}, so Helm refuses to start another operation.`,
    fix: `Wait for it to end. If nothing is working on it any more, run: ${way}`,
  };
}

export function unknownType({ ref, served }: Found, { apiVersion, kind }: Rendered, comesTooLate: boolean): Blocker {
  const message = `The cluster does not serve ${kind} in ${apiVersion}.`;
  const fix = comesTooLate
    ? "Helm checks the manifest's types before it writes anything. Apply the chart's CRD first, or in an earlier revision."
    : served
      ? `Use ${ref.group ? `${ref.group}/` : ''}${served}. If the chart goes by .Capabilities, render it with --api-versions or --dry-run=server.`
      : 'Check its apiVersion and kind, or install its CRD first. If an install would get that from crds/, render with --include-crds.';
  return { ...ref, reason: 'unknown-type', message, fix };
}

export const removedApi = ({ ref }: Found, { apiVersion, kind }: Rendered, { name, namespace }: Release): Blocker => ({
  ...ref,
  reason: 'removed-api',
  message: `The deployed revision has ${kind} in ${apiVersion}, which the cluster no longer serves.`,
  fix: `Install its CRD again, or mend Helm's record with the mapkubeapis plugin: ${shellCommand('helm mapkubeapis', [name], { '--namespace': namespace })}`,
});

/** Undefined if the object has the marks with which Helm adopts it. */
export function notOwned({ ref, type, live }: Found, release: Required<Release>): Blocker | undefined {
  const marks = marksOf(release);
  const missing = live ? missingFrom(live.metadata, marks) : [];
  if (!live || missing.length === 0) return undefined;
  const marked = markedRelease(live);
  const isOthers = marked && !isSameRelease(marked, release);
  const mark = (verb: string, pairs: object): string =>
    shellCommand(
      `kubectl ${verb} --overwrite`,
      [`${type?.resource}/${ref.name}`, ...Object.entries(pairs).map((it) => it.join('='))],
      { '-n': ref.namespace },
    );
  return {
    ...ref,
    reason: 'not-owned',
    message: `It exists, and ${isOthers ? `belongs to ${describeRelease(marked)}` : `lacks the marks of ${describeRelease(release)}`}.`,
    fix: isOthers
      ? 'Give it another name in the chart. To take it from that release, give Helm --take-ownership.'
      : `Give Helm --take-ownership, or mark it beforehand, since Helm checks before any hook: ${mark('label', marks.labels)} && ${mark('annotate', marks.annotations)}`,
    fields: missing.map((path) => ({ path: ['metadata', ...path].join('.') })),
  };
}

export const notText = ({ ref }: Found, paths: string[]): Blocker => ({
  ...ref,
  reason: 'invalid',
  message: `Helm takes only text for ${listSome(paths)}.`,
  fix: 'Put the value in quotes.',
  fields: paths.map((path) => ({ path })),
});

export const badlyNamed = ({ ref }: Found, field: 'name' | 'generateName'): Blocker => ({
  ...ref,
  reason: 'invalid',
  message:
    field === 'name' ? 'No object can have this name and namespace.' : 'Helm cannot handle its generateName here.',
  fix: 'Give it a valid name, and no generateName.',
  fields: [{ path: `metadata.${field}` }],
});

const DELETE_FIRST = 'Add before-hook-creation to its helm.sh/hook-delete-policy, or delete it first.';

export const alreadyThere = ({ ref }: Found, isHook: boolean, isNew: boolean): Blocker => ({
  ...ref,
  reason: isNew ? 'invalid' : 'not-owned',
  message: `Helm would create it, but ${isNew ? 'has made an object of that name earlier in the same operation' : 'it exists'}.`,
  fix: !isHook
    ? 'Render it only once, and not as a hook too.'
    : ref.kind === 'CustomResourceDefinition'
      ? 'Helm never deletes a CRD that is a hook. Move it to crds/ or to the manifest.'
      : DELETE_FIRST,
});

/** RBAC allows more in a name than a plan does. */
function canBeNamed(name: string): boolean {
  try {
    return Boolean(parseObjectName(name));
  } catch {
    return false;
  }
}

function pastImmutable(
  { type, found: { ref, live }, next, namesake }: Write,
  verdict: Verdict,
  home: string,
): Pick<Blocker, 'fix' | 'step'> {
  if (namesake)
    return { fix: 'Helm writes this name twice, as for a hook and an object. Give one of them another name.' };
  const never = whyNeverRecreated(type.resource);
  if (never)
    return { fix: `Keep the old value, or move to an object with a new name. No step re-creates it, since ${never}.` };
  const loss = live && POD_KEEPERS.includes(type.resource) && claimLoss(live, next);
  if (loss) return { fix: `Re-creating it would lose data: ${loss}` };
  if (!canBeNamed(ref.name)) {
    const command = shellCommand('kubectl delete', [`${type.resource}/${ref.name}`], { '-n': ref.namespace });
    return { fix: `No step can have this name. Give it another in the chart, or delete it first: ${command}` };
  }
  const scope = !type.namespaced ? { clusterScoped: true } : ref.namespace !== home && { namespace: ref.namespace };
  const step = { recreate: { resources: [type.resource], names: [ref.name], ...scope } };
  const text = `recreate: ${dump(step.recreate, { flowLevel: 0, lineWidth: -1 }).trim()}`;
  if (!isNative(type))
    return {
      fix: `Keep the old value. If its operator loses nothing when it is deleted, add this step to the chart: ${text}`,
    };
  return { fix: `Add this step to the chart: ${text}`, step: needsRecreation(verdict) ? step : undefined };
}

function pastClash({ patch }: Rejection, { type, found: { ref } }: Write, secrets: () => string[]): string {
  const why = "The chart's object is valid, but clashes with a field that only the cluster's has.";
  const { to } = printable(shown({ path: '', to: patch }, false), secrets());
  if (!to)
    return `${why} Remove that field first, with a patch step or kubectl patch. If it is a default, set the chart's value in the same patch.`;
  const flags = { '-n': ref.namespace, '--type': 'merge', '-p': stringifyExactly(to) };
  return `${why} Make this change first, or in a patch step: ${shellCommand('kubectl patch', [`${type.resource}/${ref.name}`], flags)}`;
}

function fixOf({ reason, isOverQuota, error, fields }: Rejection, { verb }: Write): string {
  if (reason === 'conflict')
    return `Give Helm --force-conflicts, or leave the field to "${fields[0]?.manager}" by taking it out of the chart.`;
  if (fields.some(({ path }) => path.startsWith('status.storedVersions')))
    return 'Keep that version in the CRD, until a migrateStoredVersions step has moved its objects to another.';
  if (reason === 'invalid') return 'Correct the chart or its values.';
  if (isMissingNamespace(error)) return 'Create the namespace first.';
  if (isOverQuota) return 'Raise the quota, or free some of it.';
  if (isWebhookDown(error))
    return 'Bring the webhook\'s server back, or delete its configuration if it is left over. "chartsweep scan" tells which.';
  return verb === 'delete'
    ? 'Get the deletion allowed, or annotate the object with helm.sh/resource-policy=keep.'
    : 'Change the chart or its values to meet that rule, or get an exception from it.';
}

const LONGEST_VALUE = 200;

/** A field without values that are long, or that hold what a Secret of the release holds. */
function printable({ from, to, ...field }: Field, secrets: string[]): Field {
  const text = stringifyExactly({ from, to });
  const isSafe =
    text.length <= 2 * LONGEST_VALUE && !secrets.some((it) => text.includes(JSON.stringify(it).slice(1, -1)));
  return isSafe ? { ...field, ...JSON.parse(text) } : field;
}

/** The server names a map's key or a list's item in brackets, and a chart may have made one of a Secret's value. */
const withoutSecretKeys = (text: string, secrets: string[]): string =>
  text.replace(/\[[^\]]*\]/g, (key) => (secrets.some((it) => key.includes(it)) ? '[...]' : key));

function inWords({ path, from, to }: Field): string {
  const [old, wanted] = [from, to].map((it) => JSON.stringify(it) ?? 'nothing');
  return from === undefined && to === undefined
    ? `${path} cannot change`
    : `${path} cannot change from ${old} to ${wanted}`;
}

/** `secrets` are the values of the release's Secrets. */
export function blockersOf(write: Write, verdict: Verdict, home: string, secrets: () => string[]): Blocker[] {
  return verdict.rejections.map((rejection) => {
    const { reason } = rejection;
    const fields = rejection.fields.map((it) =>
      printable({ ...it, path: withoutSecretKeys(it.path, secrets()) }, secrets()),
    );
    const isImmutable = reason === 'immutable';
    const message = isImmutable
      ? `${listSome(fields.map(inWords), 5, '; ')}.`
      : withoutSecretKeys(rejection.message, secrets());
    const isOldHook = write.isHook && write.verb === 'update' && (isImmutable || reason === 'conflict');
    const way = isOldHook
      ? { fix: DELETE_FIRST }
      : isImmutable
        ? pastImmutable(write, verdict, home)
        : { fix: rejection.patchable ? pastClash(rejection, write, secrets) : fixOf(rejection, write) };
    return { ...write.found.ref, reason, message, ...way, fields: fields.length > 0 ? fields : undefined };
  });
}
