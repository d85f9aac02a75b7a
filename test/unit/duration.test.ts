import fc from 'fast-check';
import { expect, test } from 'vitest';
import { formatDuration, parseDuration } from '../../src/util/duration.ts';

const seeded = { seed: 20_240_611, numRuns: 500 };
const WEEK_MS = 168 * 3_600_000;

test.for(Object.entries({ '0': 0, '1.5h': 5_400_000, '.5s': 500, '1m30s': 90_000, '1500µs': 2, '168h': WEEK_MS }))(
  '%s is %i ms',
  ([text, ms]) => expect(parseDuration(text)).toBe(ms),
);

test.for(['', '30', '-1s', '1d', '5M', '1m 30s', '1s\n', '1e3s', '169h'])('%j is refused', (text) => {
  expect(() => parseDuration(text)).toThrow(SyntaxError);
});

test('a duration is the sum of its terms, in any order', () => {
  const term = fc.tuple(fc.nat(30), fc.constantFrom(...Object.entries({ ms: 1, s: 1000, m: 60_000, h: 3_600_000 })));
  fc.assert(
    fc.property(fc.array(term, { minLength: 1, maxLength: 5 }), (terms) => {
      const text = terms.map(([amount, [unit]]) => amount + unit).join('');
      expect(parseDuration(text)).toBe(terms.reduce((sum, [amount, [, ms]]) => sum + amount * ms, 0));
    }),
    seeded,
  );
});

test('a printed duration reads back to within its rounding', () => {
  fc.assert(
    fc.property(fc.nat(WEEK_MS), (ms) => {
      expect(Math.abs(parseDuration(formatDuration(ms)) - ms)).toBeLessThanOrEqual(ms < 1000 ? 0 : 50);
    }),
    seeded,
  );
});

test('any text gives a length that a timer can take, or a SyntaxError', () => {
  fc.assert(
    fc.property(fc.string({ unit: fc.constantFrom(...'019.hmsne- ') }), (text) => {
      try {
        expect(parseDuration(text)).toSatisfy((ms: number) => Number.isInteger(ms) && ms >= 0 && ms <= WEEK_MS);
      } catch (error) {
        expect(error).toBeInstanceOf(SyntaxError);
      }
    }),
    seeded,
  );
});
