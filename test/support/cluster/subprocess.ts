import type { ChildProcess } from 'node:child_process';
import { join } from 'node:path';
import { projectRoot } from '../process.ts';

/** The command that runs a file of this directory, from the project's root. */
export const typescript = (file: string) => [
  process.execPath,
  '--import=tsx',
  join(projectRoot, 'test/support/cluster', file),
];

export function firstMessage<T>(child: ChildProcess): Promise<T> {
  return new Promise((resolve, reject) => {
    child.once('message', (message) => resolve(message as T));
    child.once('error', reject);
    child.once('exit', () => reject(new Error('The cluster ended while it was starting.')));
  });
}
