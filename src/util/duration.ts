const UNIT_MS: Record<string, number> = { ns: 1e-6, us: 1e-3, µs: 1e-3, μs: 1e-3, ms: 1, s: 1e3, m: 6e4, h: 3.6e6 };
const TERM = '([0-9]+(?:[.][0-9]*)?|[.][0-9]+)(ns|us|µs|μs|ms|s|m|h)';

export const DURATION_PATTERN = `^(0|(${TERM})+)$`;

/** Node's timers fire at once past 2^31 ms, so the limit stays well under that. */
const MAX_MS = 24 * 7 * 3.6e6;

/** Reads a Go-style duration, such as `1m30s`, as milliseconds. */
export function parseDuration(text: string): number {
  if (!new RegExp(DURATION_PATTERN).test(text)) {
    const hint = /^[0-9.]+$/.test(text) ? `it needs a unit, as in "${text}s"` : 'write it like 30s, 5m or 1h30m';
    throw new SyntaxError(`${JSON.stringify(text)} is not a duration: ${hint}`);
  }
  let total = 0;
  for (const [, amount, unit = ''] of text.matchAll(new RegExp(TERM, 'g'))) {
    total += Number(amount) * (UNIT_MS[unit] ?? 0);
  }
  if (total > MAX_MS) throw new SyntaxError(`${JSON.stringify(text)} is longer than the limit of 168h`);
  return Math.round(total);
}

export function formatDuration(ms: number): string {
  if (ms < 1000) return `${Math.round(ms)}ms`;
  const tenths = Math.round(ms / 100);
  const parts = [
    [Math.floor(tenths / 36_000), 'h'],
    [Math.floor(tenths / 600) % 60, 'm'],
    [(tenths % 600) / 10, 's'],
  ] as const;
  return parts.map(([amount, unit]) => (amount ? `${amount}${unit}` : '')).join('');
}
