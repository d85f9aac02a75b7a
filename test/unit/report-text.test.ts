import fc from 'fast-check';
import { expect, test } from 'vitest';
import type { Report } from '../../src/change/report.ts';
import { fitTerminationMessage, renderReport, summarize } from '../../src/commands/common/report.ts';

const seeded = { seed: 20_240_611, numRuns: 200 };

const reportWith = (text: string): Report => ({
  apiVersion: 'chartsweep/v1',
  kind: 'Report',
  run: 'id',
  plan: 'plan',
  namespace: 'shop',
  status: 'failed',
  dryRun: false,
  startedAt: '',
  durationMs: 1,
  warnings: [text],
  steps: [
    {
      name: text,
      action: 'delete',
      status: 'failed',
      message: text,
      objects: [{ kind: 'Role', name: text, outcome: 'failed', reason: 'error', message: text }],
    },
  ],
});

test("a cluster's text adds no line and no control character to a report", () => {
  fc.assert(
    fc.property(fc.string({ unit: fc.constantFrom(...'a\n\r\t\u001b\u0007\u009b\u202e') }), (text) => {
      for (const render of [renderReport, summarize]) {
        expect(render(reportWith(text))).toMatch(/^[ -~\n]*$/);
        expect(render(reportWith(text)).split('\n')).toHaveLength(render(reportWith('a')).split('\n').length);
      }
    }),
    seeded,
  );
});

test('a termination message fits 4,096 bytes and ends between characters', () => {
  fc.assert(
    fc.property(fc.nat(8), fc.constantFrom('a', 'é', '語', '🧹'), (lead, character) => {
      const fitted = fitTerminationMessage('a'.repeat(lead) + character.repeat(5000));
      expect(Buffer.byteLength(fitted)).toBeLessThanOrEqual(4096);
      expect(fitted).not.toContain('\ufffd');
    }),
    seeded,
  );
});
