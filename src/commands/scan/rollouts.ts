// StatefulSets that are stuck on a pod, whether or not `unstick` would free them.

import { DEFAULT_UNREADY_FOR, decideOnSet, essentialsOf, type Selected } from '../../actions/unstick.ts';
import { refOfTarget } from '../../change/builders.ts';
import { builtIn, STATEFUL_SETS } from '../../kube/built-in.ts';
import type { Pod } from '../../resources/pod.ts';
import { type Clock, findStuckPods, podsOfSets, type StatefulSet } from '../../resources/stuck-pods.ts';
import { parseDuration } from '../../util/duration.ts';
import { listSome, sentence } from '../../util/text.ts';
import { asSeen, attempt, collect, type Finding, propose, type Scan } from './check.ts';
import { objectionsTo } from './objections.ts';

async function findingOn(scan: Scan, set: Selected, pods: Pod[], clock: Clock): Promise<Finding[]> {
  const { changes = [], findings = [] } = await decideOnSet(scan.reader, set, pods, [], clock);
  const due = changes.filter(({ blockedBy }) => !blockedBy);
  const obstacle = findings.find(({ reason }) => reason === 'blocked' || reason === 'keep');
  // A state that is too young to act on is how any rollout looks.
  const stuck = findStuckPods(set.object, pods, clock).filter(({ notYet }) => !notYet);
  if (due.length === 0 && (!obstacle || (obstacle.reason === 'keep' && stuck.length === 0))) return [];

  const { name, namespace = '' } = set.object.metadata;
  const evidence = stuck.map(({ pod, why }) => sentence(`pod ${pod.metadata.name}: ${why}`));
  const message = listSome(evidence, 3, ' ') || sentence(obstacle?.message ?? '');
  const finding = { ...refOfTarget(set), reason: 'stuck-rollout', message } as const;
  if (obstacle) {
    const pod = stuck.find(({ cause }) => cause !== 'outdated')?.pod ?? stuck[0]?.pod;
    const subject = pod ? ['pod', pod.metadata.name] : ['statefulset', name];
    const isKept = stuck.length > 0 && stuck.every(({ cause }) => cause === 'outdated');
    const next = `unstick cannot free it${isKept ? `: ${obstacle.message}` : ''}.`;
    return [{ ...finding, next, command: ['kubectl', 'describe', ...subject, '-n', namespace] }];
  }
  const [doubt] = (await objectionsTo(scan, due)).values();
  const step = { when: { exists: asSeen(set, 'generation') }, unstick: { namespace, names: [name] } };
  return [
    { ...finding, ...propose('Delete the pods in its way, one at a time.', { step, run: { namespace } }, doubt) },
  ];
}

export async function findStuckRollouts(scan: Scan): Promise<Finding[]> {
  const { reader, namespace } = scan;
  const type = builtIn(STATEFUL_SETS);
  const sets = await reader.list(type, { namespace }, (object: StatefulSet) =>
    object.metadata.deletionTimestamp ? undefined : essentialsOf({ type, object }),
  );
  const objects = sets.map(({ object }) => object);
  const podsOf = await podsOfSets(reader, namespace, objects);
  const clock = { now: reader.now(), patienceMs: parseDuration(DEFAULT_UNREADY_FOR) };
  return collect(sets, (set) => {
    const { uid, name, namespace: place } = set.object.metadata;
    const finding = findingOn(scan, set, podsOf.get(uid) ?? [], clock);
    return attempt(scan, `StatefulSet ${place}/${name} was not checked`, finding);
  });
}
