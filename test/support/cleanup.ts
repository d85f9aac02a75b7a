import { AsyncLocalStorage } from 'node:async_hooks';
import { randomBytes } from 'node:crypto';
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';

type Task = () => unknown;

// Concurrent tests share a module, so each one's tasks follow its own chain of awaits.
const scopes = new AsyncLocalStorage<Task[]>();
const unscoped: Task[] = [];

/** Runs `task` after the current test or, outside a test, after the file. The latest runs first. */
export function onCleanup(task: Task): void {
  (scopes.getStore() ?? unscoped).push(task);
}

export async function cleanUp(tasks = unscoped): Promise<void> {
  const errors: unknown[] = [];
  for (let task = tasks.pop(); task; task = tasks.pop()) {
    try {
      await task();
    } catch (error) {
      errors.push(error);
    }
  }
  if (errors.length > 0) throw new AggregateError(errors, `Clean-up failed: ${errors.join('; ')}`);
}

export async function withCleanup<T>(body: () => Promise<T>): Promise<T> {
  const tasks: Task[] = [];
  try {
    return await scopes.run(tasks, body);
  } finally {
    await cleanUp(tasks);
  }
}

export const unique = (prefix: string) => `${prefix}-${randomBytes(4).toString('hex')}`;

export function writeFiles(dir: string, files: Record<string, string | Buffer>): void {
  for (const [path, content] of Object.entries(files)) {
    mkdirSync(dirname(join(dir, path)), { recursive: true });
    writeFileSync(join(dir, path), content);
  }
}

export function tempDir(files: Record<string, string | Buffer> = {}): string {
  // Under the cluster's own directory, even a killed test run leaves no files.
  const dir = mkdtempSync(join(process.env.CHARTSWEEP_TEST_CLUSTER || tmpdir(), 'tmp-'));
  onCleanup(() => rmSync(dir, { recursive: true, force: true }));
  writeFiles(dir, files);
  return dir;
}

export const tempFile = (name: string, content: string | Buffer) => join(tempDir({ [name]: content }), name);
