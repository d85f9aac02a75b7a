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

const ROUNDING = 1e-9;

const itemsIn = (range: KubeObject | undefined): (V1LimitRangeItem & { default?: Strings })[] =>
  listOf((range?.spec as V1LimitRangeSpec | undefined)?.limits);

type Ranges = (KubeObject | undefined)[];

/** A range's bounds stand in for the defaults that it lacks. The server takes the ranges in any order, and this the last. */
export function defaultsOf(ranges: Ranges): Resources {
  const items = ranges.flatMap(itemsIn).filter(({ type }) => type === 'Container');
  return {
    requests: merged(items.flatMap((it) => [it.min, it.max, it.default, it.defaultRequest])),
    limits: merged(items.flatMap((it) => [it.max, it.default])),
  };
}

/** A chart may render any amount as null. */
const merged = (all: (Amounts | undefined)[]): Amounts =>
  Object.fromEntries(all.flatMap((it) => Object.entries(it ?? {})).filter(([, it]) => it !== null));

/** What else gives a pod its resources. */
export interface Surroundings {
  /** The namespace's ranges. */
  ranges?: Ranges;
  /** The object as the server would store it now, with what webhooks and unseen ranges add. */
  today?: KubeObject;
  /** The defaults in that which come from the ranges as they are now. */
  outdated?: Resources;
}

function withDefaults(container: V1Container, defaults: Resources, today: Resources = {}, outdated?: Resources) {
  const own = container.resources;
  const added = (side: keyof Resources): Amounts =>
    Object.fromEntries(Object.entries(today[side] ?? {}).filter(([name]) => !outdated?.[side]?.[name]));
  const requests = merged([added('requests'), defaults.requests, own?.limits, own?.requests]);
  return { ...container, resources: { requests, limits: merged([added('limits'), defaults.limits, own?.limits]) } };
}

/** The resources that a range judges, by its names for their types. */
function subjectsOf(object: KubeObject, { ranges = [], today, outdated }: Surroundings): Record<string, Resources[]> {
  if (object.kind !== 'Pod') return { PersistentVolumeClaim: [valueAt(object, ['spec', 'resources']) ?? {}] };
  const [spec, defaults] = [object.spec as V1PodSpec | undefined, defaultsOf(ranges)];
  const [containers = [], initContainers = []] = (['containers', 'initContainers'] as const).map((list) =>
    listOf(spec?.[list]).map((it) => {
      const stored = valueAt(today, ['spec', list, it.name, 'resources']) as Resources | undefined;
      return withDefaults(it, defaults, stored, outdated) as V1Container;
    }),
  );
  // A server that is too old for a pod's own resources drops them.
  const { resources } = (today?.spec ?? spec ?? {}) as V1PodSpec;
  const usage = Object.entries(podUsage({ containers, initContainers, resources }));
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
      (bound, request, limit) => limit / request <= bound + ROUNDING,
    ),
  ];
}

export function breachesOf(object: KubeObject, range: KubeObject | undefined, around: Surroundings = {}): Breach[] {
  const subjects = subjectsOf(object, { ...around, ranges: [...(around.ranges ?? []), range] });
  return itemsIn(range).flatMap((item) => listOf(subjects[item.type]).flatMap((it) => breachesOfItem(item, it)));
}
