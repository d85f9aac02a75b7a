import { spawn } from 'node:child_process';
import { randomInt } from 'node:crypto';
import { once } from 'node:events';
import { closeSync, openSync, readFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { availableParallelism } from 'node:os';
import { basename, join } from 'node:path';
import { onCleanup } from '../cleanup.ts';
import { eventually } from '../eventually.ts';
import { LAZY_GO } from '../process.ts';

export type Flags = Record<string, string | number | boolean>;
export type Daemon = ReturnType<typeof startDaemon>;

/**
 * While the tests keep every core busy, a server's spare threads only spin, and memory that it gives back is soon needed
 * again. The benchmark's servers are left as they come.
 */
const CROWDED_GO = { GOMAXPROCS: `${Math.ceil(availableParallelism() / 2)}`, GODEBUG: 'madvdontneed=0' };

/** Starts a server in `dir`, where it also logs. It ends at clean-up, or with this process. */
export function startDaemon(dir: string, program: string, flags: Flags | string[], env?: NodeJS.ProcessEnv) {
  const name = basename(program);
  const logFile = join(dir, `${name}.log`);
  const tied = process.platform === 'linux' ? ['setpriv', '--pdeathsig', 'KILL'] : [];
  const words = Array.isArray(flags) ? flags : Object.entries(flags).map(([k, v]) => `--${k}=${v}`);
  const [command = '', ...args] = [...tied, program, ...words];
  const log = openSync(logFile, 'a');
  const child = spawn(command, args, {
    cwd: dir,
    env: { ...(env ?? process.env), ...LAZY_GO, ...(process.env.CHARTSWEEP_TEST_THROWAWAY && CROWDED_GO) },
    stdio: ['ignore', log, log],
  });
  closeSync(log);
  let running = true;
  const ended = new Promise((resolve) => child.on('exit', resolve).on('error', resolve)).then(() => {
    running = false;
  });
  const stop = () => {
    child.kill('SIGKILL');
    return ended;
  };
  onCleanup(stop);

  async function until(ready: () => Promise<boolean>): Promise<void> {
    const settled = await eventually(async () => !running || (await ready())).catch(() => false);
    if (settled && running) return;
    throw new Error(`${name} did not start. Its log ends:\n${readFileSync(logFile, 'utf8').slice(-3000)}`);
  }
  return { pid: child.pid, stop, until, log: () => readFileSync(logFile, 'utf8') };
}

/** Below the ports that the kernel gives to connections, so that none of them takes it while it is unbound. */
export async function freePort(host = '127.0.0.1'): Promise<number> {
  const [server, port] = [createServer(), randomInt(10_000, 30_000)];
  const isFree = await once(server.listen(port, host), 'listening').catch((error) => {
    if (error.code !== 'EADDRINUSE') throw error;
  });
  return isFree ? new Promise((resolve) => server.close(() => resolve(port))) : freePort(host);
}
