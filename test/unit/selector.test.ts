import fc from 'fast-check';
import { expect, test } from 'vitest';
import { complementOf, formatSelector, labelMatcher, parseSelector } from '../../src/util/selector.ts';
import { labelSet, selectorSoup, selectorText } from '../support/selectors.ts';

const seeded = { seed: 20_240_611, numRuns: 500 };

test.for(['', ' ', ',', 'a=b,', 'a=b c', 'a in (b', 'a=(b)', 'a>b', '=b', 'a=b&limit=1', 'a: b', {}, { a: 'b,c=d' }])(
  '%j is refused',
  (selector) => expect(() => parseSelector(selector as string)).toThrow(SyntaxError),
);

test('what is sent reads back as what was written', () => {
  fc.assert(
    fc.property(selectorText, (text) => {
      expect(parseSelector(formatSelector(text))).toEqual(parseSelector(text));
    }),
    seeded,
  );
});

test('a comma means "and"', () => {
  fc.assert(
    fc.property(selectorText, selectorText, labelSet, (a, b, labels) => {
      expect(labelMatcher(`${a},${b}`)(labels)).toBe(labelMatcher(a)(labels) && labelMatcher(b)(labels));
    }),
    seeded,
  );
});

test('a selector and its complement match each object exactly once', () => {
  fc.assert(
    fc.property(selectorText, labelSet, (text, labels) => {
      const rest = complementOf(text);
      expect(rest === undefined).toBe(/[<>]/.test(text));
      if (rest) expect([text, ...rest].filter((it) => labelMatcher(it)(labels))).toHaveLength(1);
    }),
    seeded,
  );
});

test('a map matches the objects that have all its labels', () => {
  const map = labelSet.filter((labels) => Object.keys(labels).length > 0);
  fc.assert(
    fc.property(map, labelSet, (wanted, labels) => {
      expect(labelMatcher(wanted)({ ...labels, ...wanted })).toBe(true);
      expect(labelMatcher(wanted)(labels)).toBe(Object.entries(wanted).every(([key, value]) => labels[key] === value));
    }),
    seeded,
  );
});

test('no text becomes an empty selector, or one with characters of its own', () => {
  fc.assert(
    fc.property(fc.oneof(selectorSoup, fc.string({ unit: 'binary' })), (text) => {
      try {
        expect(formatSelector(text)).toMatch(/^[-\w./=!<>(), ]+$/);
      } catch (error) {
        expect(error).toBeInstanceOf(SyntaxError);
      }
    }),
    seeded,
  );
});
