// Reads from Helm's error which objects stopped it, and why.
import type { Manifest } from '../objects.ts';

export interface HelmFailure {
  /** The reasons that the text supports, the likeliest first. */
  reasons: string[];
  /** Empty where Helm does not say. */
  objects: Manifest[];
  text: string;
}

const IMMUTABLE =
  /is immutable|may not change|may not be (changed|updated)|cannot change|updates to .* are forbidden|can not be less than/;

const REASONS: [RegExp, string[]][] = [
  [/another operation .* is in progress/, ['pending-release']],
  [/current release manifest.*no matches for kind/s, ['removed-api']],
  [/no matches for kind|could not find the requested resource/, ['unknown-type']],
  [/cannot be imported into the current release/, ['not-owned']],
  // The object is in the way, and may be one that the chart has twice.
  [/no \w+ with the name ".*" found|already exists/, ['not-owned', 'invalid']],
  [/Apply failed with \d+ conflict/, ['conflict']],
  // It is an admission plugin that refuses to change a claim's size.
  [/only dynamically provisioned pvc can be resized/, ['denied', 'immutable']],
  [/" is forbidden: |denied the request|failed calling webhook|namespaces ".*" not found/, ['denied']],
  // A patch has taken away the labels that the server gave a Job's template.
  [/labels\[controller-uid\]: Required value/, ['immutable', 'invalid']],
  // Of several causes, one may be that the new object is invalid by itself.
  [new RegExp(`is invalid: \\[.*(${IMMUTABLE.source})`, 's'), ['immutable', 'invalid']],
  [IMMUTABLE, ['immutable']],
];

/** Helm goes on after such an error, and reports them all. Any other ends it, and may hide more. */
const UPDATE_FAILED =
  'cannot patch|failed to (?:create patch|replace|delete)|conflict occurred|server-side apply failed';

function isNamedIn(text: string, { kind, metadata }: Manifest): boolean {
  const words = text.split(/[^\w.-]+/).map((word) => word.replace(/\.(yaml)?$/, ''));
  return words.includes(metadata.name) && text.toLowerCase().includes(kind.toLowerCase().replace(/y$/, ''));
}

export function helmFailures(stderr: string, objects: Manifest[]) {
  const error = stderr.slice(stderr.search(/^Error: /m));
  const failures = error.split(new RegExp(` && (?=${UPDATE_FAILED})`)).map((text): HelmFailure => {
    const reasons = [...(REASONS.find(([pattern]) => pattern.test(text))?.[1] ?? ['invalid'])];
    // A server's message may quote a whole object, with the names of others in it.
    const subject = text.replace(/(is invalid|is forbidden): .*/s, '');
    return { reasons, objects: objects.filter((object) => isNamedIn(subject, object)), text: text.slice(0, 600) };
  });
  return { failures, isComplete: new RegExp(`^Error: UPGRADE FAILED: (${UPDATE_FAILED})`).test(error) };
}
