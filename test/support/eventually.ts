import { setTimeout as sleep } from 'node:timers/promises';

/** Repeats `check` until it neither throws nor gives `false`, and returns what it gave. */
export async function eventually<T>(
  check: () => T | Promise<T>,
  { timeout = 90_000, interval = 250 } = {},
): Promise<Exclude<T, false>> {
  const deadline = Date.now() + timeout;
  for (let pause = 20; ; pause = Math.min(pause * 2, interval)) {
    try {
      const value = await check();
      if (value === false) throw new Error(`Still false after ${timeout} ms: ${check}`);
      return value as Exclude<T, false>;
    } catch (error) {
      if (Date.now() > deadline) throw error;
    }
    await sleep(pause);
  }
}

/** Repeats a call until it fails with these words. A failed try of vitest's `rejects` may fail another test that is running. */
export const untilRejected = (call: () => Promise<unknown>, words: string) =>
  eventually(() =>
    call().then(
      () => false,
      (error) => {
        if (!error.message.includes(words)) throw error;
      },
    ),
  );
