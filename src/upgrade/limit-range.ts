// What a LimitRange makes of a new pod or a claim. The server judges only by those that it has today.
import type { V1Container, V1LimitRangeItem, V1LimitRangeSpec, V1PodSpec } from '@kubernetes/client-node';
import type { KubeObject, Strings } from '../kube/objects.ts';
import { valueAt } from '../util/paths.ts';
import { listOf, numberOf, podUsage } from './quota.ts';

type Amounts = Record<string, unknown>;
interface Resources {
  requests?: Amounts;
  limits?: Amounts;
}

export interface Breach {
  reason: 'denied' | 'invalid';
  /** Such as `maximum memory of 1Gi per Container`. */
  rule: string;
  /** How the server's refusal names that rule. */
  words: string;
}

const itemsIn = (range: KubeObject | undefined): (V1LimitRangeItem & { default?: Strings })[] =>
  listOf((range?.spec as V1LimitRangeSpec | undefined)?.limits);

/** A range's bounds stand in for the defaults that it lacks. `today` has the defaults of the other ranges. */
function withDefaults(container: V1Container, range: KubeObject | undefined, today: Resources = {}): V1Container {
  const own = container.resources;
  const item = itemsIn(range).findLast(({ type }) => type === 'Container');
  const limits = { ...item?.max, ...item?.default };
  const requests = {
    ...today.requests,
    ...item?.min,
    ...limits,
    ...item?.defaultRequest,
    ...own?.limits,
    ...own?.requests,
  };
  const resources = { requests, limits: { ...today.limits, ...limits, ...own?.limits } };
  return { ...container, resources } as V1Container;
}

/** The resources that a range judges, by its names for their types. */
function subjectsOf(object: KubeObject, range?: KubeObject, today?: KubeObject): Record<string, Resources[]> {
  if (object.kind !== 'Pod') return { PersistentVolumeClaim: [valueAt(object, ['spec', 'resources']) ?? {}] };
  const [containers = [], initContainers = []] = (['containers', 'initContainers'] as const).map((list) =>
    listOf((object.spec as V1PodSpec | undefined)?.[list]).map((it) =>
      withDefaults(it, range, valueAt(today, ['spec', list, it.name, 'resources']) as Resources | undefined),
    ),
  );
  const usage = Object.entries(podUsage({ containers, initContainers }));
  const total = (side: string): Amounts =>
    Object.fromEntries(usage.flatMap(([key, it]) => (key.startsWith(side) ? [[key.slice(side.length), it]] : [])));
  return {
    Container: [...containers, ...initContainers].map(({ resources = {} }) => resources),
    Pod: [{ requests: total('requests.'), limits: total('limits.') }],
  };
}

function breachesOfItem(item: ReturnType<typeof itemsIn>[number], { requests, limits }: Resources): Breach[] {
  const { type, min, max, maxLimitRequestRatio } = item;
  // An amount that is not given is NaN, for which every comparison is false.
  const amount = (it: unknown): number => (it === undefined || it === null ? Number.NaN : numberOf(it));
  const broken = (
    title: string,
    bounds: Strings | undefined,
    holds: (...amounts: [number, number, number]) => boolean,
  ) =>
    Object.entries(bounds ?? {}).flatMap(([name, bound]): Breach[] =>
      holds(numberOf(bound), amount(requests?.[name]), amount(limits?.[name]))
        ? []
        : [{ reason: 'denied', rule: `${title} ${name} of ${bound} per ${type}`, words: `per ${type} is ${bound}` }],
    );
  const isClaim = type === 'PersistentVolumeClaim';
  const defaults = Object.entries(type === 'Container' ? { ...max, ...item.default } : {});
  const tooLow = defaults.flatMap(([name, bound]): Breach[] =>
    limits?.[name] === bound && amount(requests?.[name]) > numberOf(bound)
      ? [{ reason: 'invalid', rule: `default ${name} limit of ${bound}`, words: `${name} limit of ${bound}` }]
      : [],
  );
  if (tooLow.length > 0) return tooLow;
  return [
    ...broken('minimum', min, (bound, request) => request >= bound),
    ...broken('maximum', max, (bound, request, limit) => (isClaim ? request : limit) <= bound),
    ...broken(
      'limit-to-request ratio for',
      isClaim ? {} : maxLimitRequestRatio,
      (bound, request, limit) => limit / request <= bound,
    ),
  ];
}

/** `today` is the object as the server would store it now. */
export function breachesOf(object: KubeObject, range: KubeObject | undefined, today?: KubeObject): Breach[] {
  const subjects = subjectsOf(object, range, today);
  return itemsIn(range).flatMap((item) => listOf(subjects[item.type]).flatMap((it) => breachesOfItem(item, it)));
}
