// StatefulSets that are stuck on a pod, whether or not `unstick` would free them.

import { DEFAULT_UNREADY_FOR, decideOnSet, essentialsOf, type Selected } from '../../actions/unstick.ts';
import { refOfTarget } from '../../change/builders.ts';
import { builtIn } from '../../kube/built-in.ts';
import { concurrently } from '../../kube/concurrently.ts';
import type { Pod } from '../../resources/pod.ts';
import { type Clock, findStuckPods, podsOfSets, STATEFUL_SETS, type StatefulSet } from '../../resources/stuck-pods.ts';
import { parseDuration } from '../../util/duration.ts';
import { listSome } from '../../util/text.ts';
import { stillAsSeen } from './backends.ts';
import { type Finding, sentence } from './finding.ts';
import type { Look } from './look.ts';
import { objectionsTo } from './trial.ts';

async function findingOn(look: Look, set: Selected, pods: Pod[], clock: Clock): Promise<Finding[]> {
  const { changes = [], findings = [] } = await decideOnSet(look.reader, set, pods, [], clock);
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
  const [doubt] = (await objectionsTo(look, due)).values();
  const when = { exists: stillAsSeen(set, 'generation') };
  const mend = { step: { when, unstick: { namespace, names: [name] } }, run: { namespace }, planned: !doubt };
  return [{ ...finding, next: doubt ?? 'Delete the pods in its way, one at a time.', mend }];
}

export async function findStuckRollouts(look: Look): Promise<Finding[]> {
  const { reader, namespace } = look;
  const findings = await look.attempt('StatefulSets were not checked', async () => {
    const type = builtIn(STATEFUL_SETS);
    const sets = await reader.list(type, { namespace }, (object: StatefulSet) =>
      object.metadata.deletionTimestamp ? undefined : essentialsOf({ type, object }),
    );
    const podsOf = await podsOfSets(
      reader,
      namespace,
      sets.map(({ object }) => object),
    );
    const clock = { now: reader.now(), patienceMs: parseDuration(DEFAULT_UNREADY_FOR) };
    return concurrently(sets, (set) => {
      const { uid, name, namespace: place } = set.object.metadata;
      return look.attempt(`StatefulSet ${place}/${name} was not checked`, () =>
        findingOn(look, set, podsOf.get(uid) ?? [], clock),
      );
    });
  });
  return (findings ?? []).flatMap((it) => it ?? []);
}
