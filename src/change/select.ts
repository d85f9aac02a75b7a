// Finds the objects of a selection, and says what to make of names that match nothing.

import { builtIn, splitResource } from '../kube/built-in.ts';
import type { Reader } from '../kube/client.ts';
import { concurrently } from '../kube/concurrently.ts';
import type { KubeObject, Ref, ResourceType } from '../kube/objects.ts';
import { nameSelector } from '../kube/paths.ts';
import { findApplication } from '../ownership/deployer.ts';
import { createNamesakes, type Trace } from '../ownership/namesakes.ts';
import { isInRelease } from '../ownership/release.ts';
import { kindOf } from '../resources/index.ts';
import type { Scope } from '../resources/scope.ts';
import { misplaced, namespaceOf, type Selection } from '../resources/selection.ts';
import { Refusal } from '../util/errors.ts';
import type { Reason } from '../util/reasons.ts';
import { formatSelector, labelMatcher } from '../util/selector.ts';
import { listSome } from '../util/text.ts';
import type { Target } from './change.ts';
import type { ObjectResult } from './report.ts';

/** Says whether a namespace matches the selection's `namespaceSelector`. */
export async function namespaceMatcher(
  reader: Reader,
  { namespaceSelector }: Selection,
): Promise<(namespace?: string) => boolean> {
  if (!namespaceSelector) return () => true;
  const options = { labels: formatSelector(namespaceSelector), metadataOnly: true };
  const names = new Set(await reader.list(builtIn('namespaces'), options, ({ metadata }) => metadata.name));
  return (namespace) => namespace === undefined || names.has(namespace);
}

export interface Selected<R> {
  picked: R[];
  /** A result for each name that matched nothing, and for each type that is not installed. */
  absent: ObjectResult[];
  /** Says so if `release` has left out objects that may be the release's. */
  warnings: string[];
}

interface Search<T, R> {
  resources: string[];
  selection: Selection;
  /** A Secret's body is never fetched, whatever this says. */
  metadataOnly?: boolean;
  /** Gets each match as its page arrives. It may see an object twice, when a list has to start again. */
  pick(target: Target & { object: T }): R | undefined;
}

interface Match<R> {
  name: string;
  result?: R;
  trace?: Trace;
}

/** Finds a selection: by name where it can, so that RBAC can name the objects too, and otherwise by paged lists. */
export async function select<T extends KubeObject, R>(
  context: Pick<Scope, 'namespace' | 'release' | 'job'> & { reader: Reader },
  { resources, selection, pick, ...search }: Search<T, R>,
): Promise<Selected<R>> {
  const { reader } = context;
  const namespace = namespaceOf(selection, context);
  const names = selection.names && [...new Set(selection.names)];
  const labels = selection.selector && formatSelector(selection.selector);
  const inNamespace = await namespaceMatcher(reader, selection);
  const hasLabels = labelMatcher(selection.selector);
  const { release } = selection;
  const application = release ? await findApplication(context, release) : undefined;
  const namesakes =
    release && !selection.namesakes ? createNamesakes(release, context, namespace, application) : undefined;

  async function find(type: ResourceType): Promise<Match<R>[]> {
    const metadataOnly = search.metadataOnly || kindOf(type).secret;
    const listed = names ? undefined : { options: { namespace, labels, metadataOnly }, count: 0 };
    const acrossNamespaces = namespace === undefined;
    const found = { byName: Boolean(names), byAll: selection.all, acrossNamespaces, release, listed };
    const consider = (object: T | undefined): Match<R> | undefined => {
      if (listed) listed.count++;
      if (!object || !inNamespace(object.metadata.namespace) || !hasLabels(object.metadata.labels)) return undefined;
      if (release && !isInRelease({ type, object }, release, namespace, application)) return undefined;
      const trace = namesakes?.see({ type, object });
      if (trace?.isAnothers) return undefined;
      const result = pick({ type, object, found });
      return result === undefined && !names ? undefined : { result, trace, name: object.metadata.name };
    };
    if (listed) return reader.list<T, Match<R>>(type, listed.options, consider);
    const perName = await concurrently(names ?? [], async (name): Promise<Match<R>[]> => {
      if (namespace === undefined)
        return reader.list<T, Match<R>>(type, { fields: nameSelector(name), metadataOnly }, consider);
      const result = consider(await reader.get<T>({ type, namespace, name }, { metadataOnly }));
      return result === undefined ? [] : [result];
    });
    return perName.flat();
  }

  const types: ResourceType[] = [];
  const absent: ObjectResult[] = [];
  const addAbsent = (ref: Ref, reason: Reason, message: string): number =>
    absent.push({ ...ref, outcome: 'absent', reason, message });
  for (const resource of new Set(resources)) {
    const type = await reader.type(resource);
    const all = { group: splitResource(resource).group, kind: resource, name: '*' };
    if (type) types.push(type);
    else addAbsent(all, 'not-installed', 'the type is not installed');
  }
  const hasNamespaced = types.some((it) => it.namespaced);
  let matches: Match<R>[] = [];
  for (const type of types) {
    const problem = !type.namespaced && misplaced(type.resource, selection, hasNamespaced);
    if (problem) throw new Refusal('cluster-scoped', `${problem}.`);
    matches = matches.concat(await find(type));
  }
  const { excluded, warnings = [] } = namesakes?.settle() ?? {};
  if (excluded?.size) matches = matches.filter(({ trace }) => !(trace && excluded.has(trace)));
  const seenNames = new Set(names && matches.map(({ name }) => name));
  const message = selection.selector || selection.release ? 'does not exist, or does not match' : 'does not exist';
  for (const name of names?.filter((it) => !seenNames.has(it)) ?? []) {
    for (const { group, kind, namespaced } of types)
      addAbsent({ group, kind, namespace: namespaced ? namespace : undefined, name }, 'not-found', message);
  }
  const picked = matches.map(({ result }) => result).filter((result) => result !== undefined);
  return { picked, absent, warnings };
}

/** Warnings for the names and types in a selection that found nothing. Either may be a typo. */
export function unmatched(absent: ObjectResult[], noun = 'workload'): string[] {
  const names = new Set(absent.filter(({ reason }) => reason === 'not-found').map(({ name }) => name));
  const types = absent.filter(({ reason }) => reason === 'not-installed').map(({ kind }) => kind);
  return [
    ...(names.size ? [`No selected ${noun} is named ${listSome([...names], 20)}.`] : []),
    ...(types.length ? [`Not installed, so nothing of it is selected: ${types.join(', ')}.`] : []),
  ];
}

/** Before Helm has applied a revision, its objects may be still to come, and those of an older chart long gone. */
const isApplied = ({ event }: Scope): boolean => !event || event === 'post-install' || event === 'post-upgrade';

/** Refuses a step that names an object which should be there by now, and is not. Otherwise it gives the warnings. */
export function checkNamesFound(
  absent: ObjectResult[],
  { resources = [], selector, release, namespaceSelector }: Selection & { resources?: string[] },
  scope: Scope,
): string[] {
  const missing = absent.filter(({ reason }) => reason === 'not-found');
  // An earlier run of the same plan may have made it stop matching, or have deleted it.
  const mayHaveGone =
    selector || release || namespaceSelector || scope.deletedLater?.some((it) => it === '*' || resources.includes(it));
  if (missing.length === 0 || mayHaveGone || !isApplied(scope)) return unmatched(absent, 'object');
  const hint = 'Correct the name, or give an object that may be absent a step of its own, with "when: {exists: ...}".';
  throw new Refusal('not-found', unmatched(missing, 'object').join(' '), { hint });
}

/** The same for an edit. One that only removes fields has got its way with an object that is gone. */
export const checkEditedFound = (values: unknown[], ...rest: Parameters<typeof checkNamesFound>): string[] =>
  values.every((value) => value === null) ? [] : checkNamesFound(...rest);
