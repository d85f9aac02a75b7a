// Generated label selectors, in kubectl's syntax and with its freedom of spacing.
import fc from 'fast-check';

const KEYS = ['app', 'example.com/tier', 'constructor', 'n'];
const VALUES = ['a', 'B.c', '', '7', '10', '007'];

const key = fc.constantFrom(...KEYS);
const value = fc.constantFrom(...VALUES);
const gap = fc.constantFrom('', ' ', '  ');
const spaced = (...parts: (fc.Arbitrary<string> | string)[]) =>
  fc
    .tuple(...parts.flatMap((part) => [gap, typeof part === 'string' ? fc.constant(part) : part]))
    .map((all) => all.join(''));

const values = fc.array(fc.constantFrom(...VALUES.filter(Boolean)), { minLength: 1, maxLength: 3 });
const term = fc.oneof(
  spaced(fc.constantFrom('', '!'), key),
  spaced(key, fc.constantFrom('=', '==', '!='), value),
  spaced(key, fc.constantFrom('<', '>'), fc.constantFrom('7', '9')),
  spaced(
    key,
    fc.constantFrom(' in', ' notin'),
    '(',
    values.map((all) => all.join(' ,')),
    ')',
  ),
);

export const selectorText = fc.array(term, { minLength: 1, maxLength: 3 }).map((terms) => terms.join(','));

/** Mostly not a selector, but made of the same pieces. */
export const selectorSoup = fc
  .array(fc.constantFrom(...KEYS, ...VALUES, ...'=!(),<> &/', ' in ', ' notin '), { minLength: 1, maxLength: 7 })
  .map((pieces) => pieces.join(''));

export const labelSet = fc.dictionary(key, value, { noNullPrototype: true });
