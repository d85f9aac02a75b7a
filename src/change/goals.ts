// The values of a wait's `for`: what an object should come to be, and how it falls short.

import { ENDPOINT_SLICES } from '../kube/built-in.ts';
import type { Reader } from '../kube/client.ts';
import type { Configuration } from '../kube/objects.ts';
import { hasStatus, valuesIn } from '../kube/status.ts';
import type { Grant } from '../rbac/permissions.ts';
import {
  conditionOf,
  failed,
  inProgress,
  lingering,
  missingCondition,
  type Observed,
  type ResourceStatus,
  staleness,
} from '../resources/conditions.ts';
import { kindOf, unreadiness } from '../resources/index.ts';
import { obstaclesTo } from '../resources/webhook.ts';
import * as f from '../util/fields.ts';
import { checkJsonPath, matchesOf } from '../util/json-path.ts';
import { redact } from '../util/redact.ts';
import { suggest } from '../util/text.ts';
import { isSameQuantity } from '../util/values.ts';
import type { Target } from './change.ts';

const WORDS = ['absent', 'present', 'ready', 'finished'];
const CONDITION = /^condition=([A-Za-z0-9][-A-Za-z0-9_./]*)(?:=(.+))?$/;
/** The quotes are those that a kubectl command line has. */
const JSON_PATH = /^jsonpath=(['"]?)\{((?:"[^"]*"|'[^']*'|[^"'}])+)\}\1(?:(!?=)(?!=)(['"]?)(.+)\4)?$/;
const FINISHING = ['jobs.batch', 'pods'];
export const WEBHOOK_TYPES = ['mutating', 'validating'].map(
  (it) => `${it}webhookconfigurations.admissionregistration.k8s.io`,
);
const LONGEST_QUOTE = 80;

function parseGoal(text: string): string {
  const path = JSON_PATH.exec(text)?.[2];
  if (path) checkJsonPath(path);
  if (path || WORDS.includes(text) || CONDITION.test(text)) return text;
  const advice = text.startsWith('jsonpath')
    ? 'Write jsonpath={PATH}, jsonpath={PATH}=VALUE or jsonpath={PATH}!=VALUE.'
    : suggest(text, [...WORDS, 'condition=NAME', 'jsonpath={PATH}=VALUE']);
  throw new SyntaxError(`${JSON.stringify(text)} is not known. ${advice}`);
}

export const goalField: f.Field<string> = f.text(parseGoal, {
  type: 'string',
  pattern: `^(${WORDS.join('|')}|${CONDITION.source.slice(1, -1)}|jsonpath=['"]?\\{.+\\}.*)$`,
});

/** Why a goal can never be met by one of these types. */
export function misfitOf(goal: string, resources: string[]): string | undefined {
  const other = resources.find((resource) => !FINISHING.includes(resource));
  if (goal === 'finished' && other) return `"finished" is for Jobs and pods, not for ${other}`;
  const path = JSON_PATH.exec(goal)?.[2];
  const unseen =
    path && !/^\s*\$?\.?metadata\b/.test(path) && resources.some((resource) => kindOf({ resource }).secret);
  return unseen ? "a Secret's data is never read, so the path must start with .metadata" : undefined;
}

export const needsBody = (goal: string): boolean => goal !== 'absent' && goal !== 'present';

/** What it takes to see whether a webhook can be called, for a step that has its goal in `field`. */
export function goalPermissions(field: string): Grant[] {
  return WEBHOOK_TYPES.flatMap((resource): Grant[] => {
    const needed = { if: [`${field}=ready`, `resources=${resource}`], optional: true };
    return [
      { of: [ENDPOINT_SLICES], verbs: ['list', 'watch'], ...needed },
      { of: ['services'], verbs: ['get'], ...needed },
    ];
  });
}

/** Whether a Job or a pod has succeeded or failed. */
export const hasEnded = (object: Observed): boolean =>
  ['Complete', 'Failed'].some((type) => conditionOf(object, type)?.status === 'True') ||
  ['Succeeded', 'Failed'].includes(object.status?.phase ?? '');

/** Text in an object's body or annotations may be private. A count, a quantity, a label or a status is not. */
const mayShow = ([top, next]: readonly unknown[], value: unknown): boolean =>
  typeof value !== 'string' ||
  /^\d{1,4}(\.\d+)?([KMGTP]i?|m)?$/.test(value) ||
  top === 'status' ||
  (top === 'metadata' && next !== 'annotations');

/** Every value that the path finds must pass. A path that finds nothing does not pass, even with `!=`. */
function jsonPathStatus(
  { object }: Target,
  path: string,
  operator?: string,
  wanted?: string,
): ResourceStatus | undefined {
  const matches = matchesOf(object, path);
  const isOfStatus = /^\s*\$?\.?status\b/.test(path) || matches.some((it) => it.path[0] === 'status');
  const stale = isOfStatus && staleness(object, (object as Observed).status?.observedGeneration);
  if (stale) return stale;
  if (matches.length === 0) return inProgress(`it has nothing at {${path}}`);
  if (!operator) return undefined;
  if (matches.some(({ value }) => typeof value === 'object'))
    return failed(`{${path}} is a map or a list, not one value`);
  const failing = matches.filter(
    (it) => (String(it.value) === wanted || isSameQuantity(it.value, wanted, it.path)) !== (operator === '='),
  );
  const [first] = failing;
  if (!first) return undefined;
  // One word is a state, which may well be the one that the spec asks for. More may repeat what is private.
  const values = /\s/.test(String(first.value)) ? valuesIn(object) : [];
  const quote = mayShow(first.path, first.value)
    ? redact(first.value, values).slice(0, LONGEST_QUOTE)
    : 'not as wanted';
  return { status: failing.length < matches.length ? 'Unknown' : 'InProgress', message: `{${path}} is ${quote}` };
}

/** How an object falls short, as far as the object itself shows. */
export function ownStatusOf(goal: string, { type, object }: Target): ResourceStatus | undefined {
  const observed = object as Observed;
  if (goal === 'absent') return inProgress(lingering(object));
  if (goal === 'present') return object.metadata.deletionTimestamp ? inProgress('it is being deleted') : undefined;
  if (goal === 'finished') return hasEnded(observed) ? undefined : inProgress('it has not finished');
  const [, condition, status] = CONDITION.exec(goal) ?? [];
  if (condition) return missingCondition(observed, condition, status);
  const [, , path, operator, , value] = JSON_PATH.exec(goal) ?? [];
  return path ? jsonPathStatus({ type, object }, path, operator, value) : unreadiness(type.resource, observed);
}

/** Whether other objects have to be read as well. */
export const looksFurther = (goal: string, { type }: Target): boolean =>
  goal === 'ready' && WEBHOOK_TYPES.includes(type.resource);

export async function resourceStatusOf(
  goal: string,
  target: Target,
  reader: Reader,
): Promise<ResourceStatus | undefined> {
  if (!looksFurther(goal, target)) return ownStatusOf(goal, target);
  try {
    const [obstacle] = await obstaclesTo(reader, target.object as Configuration, { handshake: true });
    return obstacle && (obstacle.unproven ? failed : inProgress)(`it ${obstacle.why}`);
  } catch (error) {
    if (!hasStatus(error, 403)) throw error;
    const advice = 'Set "namespace" to that of its Service, so that the permission is derived';
    return failed(`it cannot be checked. ${error.message} ${advice}`);
  }
}
