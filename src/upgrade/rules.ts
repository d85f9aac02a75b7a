// A dry run judges a claim or a pod by today's StorageClass, LimitRanges and Pod Security level. This judges it by those that
// the operation writes first.
import type { V1PodSpec } from '@kubernetes/client-node';
import { describe, type KubeObject } from '../kube/objects.ts';
import { valueAt } from '../util/paths.ts';
import { listSome } from '../util/text.ts';
import { breachesOf, defaultsOf } from './limit-range.ts';
import { ENFORCE, insecureFields } from './pod-security.ts';
import { listOf, numberOf } from './quota.ts';
import type { NewRule, Write } from './sequence.ts';
import { type Rejection, wordsOf } from './verdict.ts';

interface Judged extends Write {
  /** As the server would store it today. */
  result?: KubeObject;
  serverMinor(): Promise<number>;
}

interface Rule {
  /** The parts of it that count. */
  paths: string[][];
  kinds: string[];
  /** A part of what the server says when today's rule refuses the object. */
  refusals(today: KubeObject | undefined, write: Write): string[];
  judge(rule: NewRule, write: Judged): Rejection[] | Promise<Rejection[]>;
}

const sizeOf = (claim?: KubeObject): number => numberOf(valueAt(claim, ['spec', 'resources', 'requests', 'storage']));

function imagesOf(pod?: KubeObject): string {
  const { containers, initContainers } = (pod?.spec ?? {}) as V1PodSpec;
  return [...listOf(containers), ...listOf(initContainers)].map(({ image }) => image).join();
}

const rangesOf = ({ newRules = [] }: Write, when: 'live' | 'next'): (KubeObject | undefined)[] =>
  newRules.filter(({ ref }) => ref.kind === 'LimitRange').map((it) => it[when]);

/** One range's defaults count for the bounds of all. So once one changes, the namespace's others are judged again too. */
export async function withOtherRanges(
  write: Write,
  rangesIn: (namespace?: string) => Promise<KubeObject[]>,
): Promise<Write> {
  const { newRules = [] } = write;
  const changed = newRules.map(({ ref }) => ref).filter(({ kind }) => kind === 'LimitRange');
  const [first] = changed;
  if (!first) return write;
  const others = (await rangesIn(first.namespace))
    .filter(({ metadata }) => !changed.some(({ name }) => name === metadata.name))
    .map((live) => ({ ref: { ...first, name: live.metadata.name }, live, next: live }));
  return { ...write, newRules: [...others, ...newRules] };
}

/** What the server's own admission reads, by its kind. */
export const RULES: Record<string, Rule> = {
  Namespace: {
    paths: [ENFORCE, `${ENFORCE}-version`].map((label) => ['metadata', 'labels', label]),
    kinds: ['Pod'],
    refusals: () => ['violates PodSecurity'],
    async judge({ ref, next: namespace }, { verb, next, found, result = next, serverMinor }) {
      // A pod that is there is judged again only if it gets another image.
      if (verb === 'update' && imagesOf(found.live) === imagesOf(result)) return [];
      const labels = namespace?.metadata.labels ?? {};
      const paths = insecureFields(result, labels, await serverMinor());
      const message = `${describe(ref)} is written first, and its Pod Security level "${labels[ENFORCE]}" needs other values for ${listSome(paths)}.`;
      return paths.length > 0 ? [{ reason: 'denied', message, fields: paths.map((path) => ({ path })) }] : [];
    },
  },
  LimitRange: {
    paths: [['spec']],
    kinds: ['Pod', 'PersistentVolumeClaim'],
    refusals: (range, write) =>
      breachesOf(write.next, range, { ranges: rangesOf(write, 'live') }).map(({ words }) => words),
    judge({ ref, live, next: range }, write) {
      const { verb, next, result: today } = write;
      const around = { ranges: rangesOf(write, 'next'), today, outdated: defaultsOf(rangesOf(write, 'live')) };
      const [breach] = verb === 'update' && next.kind === 'Pod' ? [] : breachesOf(next, range, around);
      const when = live === range ? 'once another LimitRange has changed' : 'which is written first';
      const message = `It would not keep to the ${breach?.rule} in ${describe(ref)}, ${when}.`;
      return breach ? [{ reason: breach.reason, message, fields: [] }] : [];
    },
  },
  StorageClass: {
    paths: [['allowVolumeExpansion']],
    kinds: ['PersistentVolumeClaim'],
    refusals: () => ['must support resize'],
    judge({ ref, next: storageClass }, { verb, next, found }) {
      const grows = verb === 'update' && sizeOf(next) > sizeOf(found.live);
      const message = `It cannot grow, since ${describe(ref)} is written first, and would not allow it.`;
      return grows && !valueAt(storageClass, ['allowVolumeExpansion'])
        ? [{ reason: 'denied', message, fields: [] }]
        : [];
    },
  },
};

/** Whether the rejection comes from a rule that will have changed. */
export const isOfOldRule = ({ error }: Rejection, write: Write): boolean =>
  (write.newRules ?? []).some(({ ref, live }) =>
    RULES[ref.kind]?.refusals(live, write).some((it) => wordsOf(error).includes(it)),
  );

export const rejectedByNewRules = async (write: Judged): Promise<Rejection[]> =>
  (await Promise.all((write.newRules ?? []).map((it) => RULES[it.ref.kind]?.judge(it, write) ?? []))).flat();
