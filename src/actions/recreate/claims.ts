// A StatefulSet makes each claim once. So a claim template that grows has to be followed by the claims that exist.

import type { V1PersistentVolumeClaim, V1PersistentVolumeClaimSpec } from '@kubernetes/client-node';
import { refOfTarget, resultOf } from '../../change/builders.ts';
import type { Decision, Target } from '../../change/change.ts';
import { fieldsChange } from '../../change/field-edits.ts';
import { builtIn, CLAIMS } from '../../kube/built-in.ts';
import { addressOf, type Reader } from '../../kube/client.ts';
import { concurrently } from '../../kube/concurrently.ts';
import { describe, FIELD_MANAGER, type KubeObject } from '../../kube/objects.ts';
import { hasStatus } from '../../kube/status.ts';
import { keepMarkOn } from '../../ownership/keep-marks.ts';
import { claimTemplatesOf } from '../../resources/re-creation.ts';
import { messageOf } from '../../util/errors.ts';
import { valueAt, withValue } from '../../util/paths.ts';
import { amountOf } from '../../util/values.ts';
import { combine } from '../action.ts';

const SIZE = ['spec', 'resources', 'requests', 'storage'];

const isSmaller = (claim: object | undefined, template: object): boolean =>
  Number(amountOf(valueAt(claim, SIZE))) < Number(amountOf(valueAt(template, SIZE)));

/** Why a claim cannot grow. The server knows best: its class must allow that, and it must be bound. */
async function obstacleTo(reader: Reader, { type, object }: Target, size: string): Promise<string | undefined> {
  const mark = keepMarkOn(object, { ownOnly: true });
  if (mark) return `It is marked ${mark}.`;
  try {
    await reader.dryRun(addressOf(type, object), {
      verb: 'merge',
      body: withValue({}, SIZE, size),
      manager: FIELD_MANAGER,
    });
    return undefined;
  } catch (error) {
    if (!hasStatus(error, 403, 422)) throw error;
    const isUnexpandable = messageOf(error).includes('support resize');
    return isUnexpandable ? 'Its storage class does not allow expansion.' : messageOf(error);
  }
}

async function grow(reader: Reader, claim: Target, template: V1PersistentVolumeClaim): Promise<Decision> {
  const [before, after] = [valueAt(claim.object, SIZE), String(valueAt(template, SIZE))];
  const obstacle = await obstacleTo(reader, claim, after);
  if (obstacle) {
    const message = `stays at ${before}, though its template now asks for ${after}. ${obstacle}`;
    const warnings = [`${describe(refOfTarget(claim))} ${message}`];
    return { findings: [resultOf(claim, 'unchanged', 'cannot-grow', `it ${message}`)], warnings };
  }
  const patch = fieldsChange(claim, [{ path: SIZE, before, after }], 'grown');
  return { changes: patch && [{ ...patch, op: 'prepare', message: `from ${before} to ${after}` }] };
}

/** Grows the claims of the templates that are larger in `next` than in `set`, also those of pods that it no longer has. */
export async function growClaims(reader: Reader, set: KubeObject, next: KubeObject): Promise<Decision> {
  const { namespace, name } = next.metadata;
  const grown = [...claimTemplatesOf(next)].filter(([key, it]) => isSmaller(claimTemplatesOf(set).get(key), it));
  if (grown.length === 0) return {};
  const type = builtIn(CLAIMS);
  const byPrefix = new Map(grown.map(([key, template]) => [`${key}-${name}`, template]));
  const small = await reader.list(type, { namespace }, (object: KubeObject<V1PersistentVolumeClaimSpec>) => {
    const template = byPrefix.get(/^(.*)-\d+$/.exec(object.metadata.name)?.[1] ?? '');
    return template && isSmaller(object, template) && !object.metadata.deletionTimestamp
      ? { object, template }
      : undefined;
  });
  return combine(await concurrently(small, ({ object, template }) => grow(reader, { type, object }, template)));
}
