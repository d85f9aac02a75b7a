// Values may come from a pipe, as in `-f <(sops -d secrets.yaml)`. A pipe can be read only once, and Helm may be run several times.
import { mkdtempSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';

/** Finds each path in `--values=PATH,PATH` and in `--set-file=KEY=PATH,KEY=PATH`. */
const PATHS = /(?<=^--values=(?:.*,)?|^--set-file=(?:.*,)?[^,=]+=)[^,]+/g;

/** A descriptor counts whatever is behind it, since Helm does not inherit it. */
function isPipe(path: string): boolean {
  try {
    return /^(-|\/dev\/stdin|\/(dev|proc\/self)\/fd\/\d+)$/.test(path) || statSync(path).isFIFO();
  } catch {
    // It is a URL, or Helm will say what is wrong with it.
    return false;
  }
}

/**
 * Reads the pipes that `flags` name, and calls `use` with flags that Helm can read again and again.
 * What comes through a pipe is often secret, so the first stays in memory, as Helm's standard input. Any others are files
 * for that time, in a directory that only this user can enter.
 */
export async function withPipesRead<T>(
  flags: string[],
  read: (path: string) => Promise<Buffer>,
  use: (flags: string[], input?: Buffer) => Promise<T>,
): Promise<T> {
  const named = flags.flatMap((word) => word.match(PATHS) ?? []);
  const pipes = [...new Set(named)].filter(isPipe);
  if (pipes.length === 0) return use(flags);
  const [input, ...others] = await Promise.all(pipes.map((path) => read(path === '/dev/stdin' ? '-' : path)));
  const directory = mkdtempSync(join(tmpdir(), 'chartsweep-'));
  try {
    const copies = pipes.map((_, index) => (index === 0 ? '-' : join(directory, `${index}`)));
    for (const [index, bytes] of others.entries()) writeFileSync(join(directory, `${index + 1}`), bytes);
    const replaced = (word: string): string => word.replace(PATHS, (it) => copies[pipes.indexOf(it)] ?? it);
    return await use(flags.map(replaced), input);
  } finally {
    rmSync(directory, { recursive: true });
  }
}
