// Runs a scene's commands through a proxy that strikes when the server has made a write, before the program hears of it.
import { expect } from 'vitest';
import { confirmationOf } from './confirming.ts';
import type { Answer, ProxiedRequest } from './faults.ts';
import { chartsweep, type ProgramResult, startChartsweep } from './program.ts';
import { expectExit } from './runs.ts';
import type { Scene } from './scene.ts';

/** Picks the writes to strike at, and remembers them. */
export interface Striker {
  by: 'SIGKILL' | 'losing the answer';
  /** `nth` counts the command's writes of this same method and path. */
  strikes(write: string, nth: number): boolean;
}

export const HISTORY = 'PATCH configmaps/chartsweep-history';

/** Says whether a write changed anything. Conflicts, repeats and a lease's heartbeats come and go with the load. */
function changeDetector() {
  const versions = new Set<string>();
  return ({ method, body }: ProxiedRequest, answer: Answer): boolean => {
    if (answer.status >= 300 || /beat\\":[1-9]/.test(body)) return false;
    if (method === 'DELETE') return true;
    const { uid, resourceVersion } = JSON.parse(answer.body.toString()).metadata;
    return versions.size < versions.add(`${uid}/${resourceVersion}`).size;
  };
}

/** Leaves out chartsweep's own state. They are struck like the rest, but how often they are written may change. */
const toUsersObjects = (writes: string[]) =>
  writes.filter((write) => !/(configmaps|secrets)\/chartsweep-/.test(write)).sort();

export async function commandsIn(scene: Pick<Scene, 'ns' | 'steps' | 'neutral' | 'proxy'>) {
  const proxy = await scene.proxy();
  const control = proxy.hook;

  function inWords({ method, path }: ProxiedRequest): string {
    const object = path.replace(/^\/(api|apis\/[^/]+)\/[^/]+\/(namespaces\/[^/]+\/)?/, '');
    return `${method} ${object.split('/').map(scene.neutral).join('/')}`;
  }

  async function command(args: string[], striker?: Striker) {
    const changed = changeDetector();
    const writes: string[] = [];
    let killed = false;
    proxy.hook = async (request, forward) => {
      await control?.(request, forward);
      if (!request.isWrite || !changed(request, await forward())) return 'pass';
      const write = inWords(request);
      writes.push(write);
      if (!striker?.strikes(write, writes.filter((it) => it === write).length)) return 'pass';
      if (striker.by === 'SIGKILL') killed = Boolean(program?.child.kill('SIGKILL'));
      return 'lose';
    };
    const options = { plan: scene.steps, kubeconfig: proxy.kubeconfig };
    const line = [...args, '-n', scene.ns, '-o', 'json'];
    // Only a command that may be killed needs a process of its own.
    const program = striker?.by === 'SIGKILL' ? startChartsweep(line, options) : undefined;
    const result = await (program?.result ?? chartsweep(line, options));
    const confirmation = args.includes('--confirm') ? undefined : confirmationOf(result);
    if (confirmation) return command([...args, ...confirmation], striker);
    if (killed) expect(result.signal, result.stdout).toBe('SIGKILL');
    else expectExit(result, 0);
    return Object.assign(result, {
      writes: toUsersObjects(writes),
      /** Whether `undo` has anything to go by. A run may have only taken a lease, or only stored its report. */
      undoable: writes.includes(HISTORY) && (killed || writes.some((write) => write !== HISTORY)),
    });
  }

  return {
    run: (striker?: Striker, args: string[] = []) => command(['run', ...args], striker),
    undo: ({ logs }: ProgramResult, striker?: Striker) => command(['undo', String(logs[0]?.run), '--no-wait'], striker),
    restoreAll: () => command(['restore', '--all', '--no-wait']),
  };
}

/**
 * Plays `round` on a fresh scene until it goes unstruck. Each round is killed once, at the first write that no earlier
 * round was struck at. It gives the writes to users' objects that were struck, sorted.
 */
export async function sweep(scene: Pick<Scene, 'reset'>, round: (striker: Striker) => Promise<void>, except?: string) {
  const struck = new Map<string, string>();
  for (;;) {
    let point: string | undefined;
    function strikes(write: string, nth: number): boolean {
      if (point || write === except || struck.has(`${write} (${nth})`)) return false;
      point = `${write} (${nth})`;
      struck.set(point, write);
      return true;
    }
    await round({ by: 'SIGKILL', strikes }).catch((error: Error) => {
      throw Object.assign(error, { message: `Struck at ${point ?? 'no write'}: ${error.message}` });
    });
    if (!point) return toUsersObjects([...struck.values()]);
    await scene.reset();
  }
}
