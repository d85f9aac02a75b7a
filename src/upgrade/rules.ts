// A dry run judges a claim or a pod by today's StorageClass, LimitRanges and Pod Security level. This judges it by those that
// the operation writes first.
import type { V1PodSpec } from '@kubernetes/client-node';
import { describe, type KubeObject } from '../kube/objects.ts';
import { valueAt } from '../util/paths.ts';
import { listSome } from '../util/text.ts';
import { breachesOf } from './limit-range.ts';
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
  refusals(today: KubeObject | undefined, object: KubeObject): string[];
  judge(rule: NewRule, write: Judged): Rejection[] | Promise<Rejection[]>;
}

const sizeOf = (claim?: KubeObject): number => numberOf(valueAt(claim, ['spec', 'resources', 'requests', 'storage']));

function imagesOf(pod?: KubeObject): string {
  const { containers, initContainers } = (pod?.spec ?? {}) as V1PodSpec;
  return [...listOf(containers), ...listOf(initContainers)].map(({ image }) => image).join();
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
    refusals: (range, object) => breachesOf(object, range).map(({ words }) => words),
    judge({ ref, next: range }, { verb, next, result }) {
      const [breach] = verb === 'update' && next.kind === 'Pod' ? [] : breachesOf(next, range, result);
      const message = `It would not keep to the ${breach?.rule} in ${describe(ref)}, which is written first.`;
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
export const isOfOldRule = ({ error }: Rejection, { next, newRules = [] }: Write): boolean =>
  newRules.some(({ ref, live }) => RULES[ref.kind]?.refusals(live, next).some((it) => wordsOf(error).includes(it)));

export const rejectedByNewRules = async (write: Judged): Promise<Rejection[]> =>
  (await Promise.all((write.newRules ?? []).map((it) => RULES[it.ref.kind]?.judge(it, write) ?? []))).flat();
