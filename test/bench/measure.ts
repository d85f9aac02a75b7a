// Times whole programs, next to the API server and with no relay in between.
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { tempDir } from '../support/cleanup.ts';
import { cluster } from '../support/cluster/facts.ts';
import { run } from '../support/process.ts';

export interface Sample {
  ms: number;
  cpuMs: number;
  mib: number;
  log: string;
}

export interface Contender {
  name: string;
  command: string[];
  /** The arguments that make it log each request, and the pattern of such a line. */
  requests?: { args: string[]; line: RegExp };
  /** So slow that it is run once, with its request log on. */
  slow?: boolean;
  /** In place of the work's own. */
  check?: Work['check'];
}

export interface Figure {
  name: string;
  ms: number;
  runs: number;
  /** The program's own processor time, which a busy machine disturbs less. */
  cpuMs?: number;
  mib?: number;
  requests?: number;
  /** The size of the requests' bodies and of the answers, where the program logs it. */
  sentKB?: number;
  readKB?: number;
}

export interface Work {
  /** Puts the cluster back, before each run. It is not timed. */
  prepare?(): Promise<unknown>;
  /** Throws unless the run did the work. */
  check?(): Promise<unknown>;
  /** Added to a clean environment. */
  env?: NodeJS.ProcessEnv;
}

// The clock is read in the shell, so that entering the cluster's network is not counted.
const TIMED =
  // biome-ignore lint/suspicious/noTemplateCurlyInString: this is bash
  's=${EPOCHREALTIME/./}; /usr/bin/time -f "%M %U %S" -o "$0/usage" "$@" >"$0/out" 2>"$0/log" || { tail "$0/out" "$0/log"; exit 1; }; echo $((${EPOCHREALTIME/./} - s))';

let home: string | undefined;

export const limits = { rounds: Number.POSITIVE_INFINITY };

/** Where to leave chartsweep's request logs and processor profiles, if anywhere. */
export const profiling: { dir?: string; work?: string } = {};

async function sample(command: string[], extraEnv: Work['env']): Promise<Sample> {
  home ??= tempDir();
  const scratch = tempDir();
  const [program = '', ...args] = [...cluster.inside.prefix, 'bash', '-c', TIMED, scratch, ...command];
  const env = {
    PATH: `${cluster.bin}:${process.env.PATH}`,
    HOME: home,
    KUBECONFIG: cluster.inside.kubeconfig,
    LC_ALL: 'C',
    ...extraEnv,
  };
  const { stdout } = await run(program, args, { env });
  const read = (name: string) => readFileSync(join(scratch, name), 'utf8');
  const [kib, user, system] = read('usage').split(' ').map(Number);
  return { ms: Number(stdout) / 1000, cpuMs: (user + system) * 1000, mib: kib / 1024, log: read('log') };
}

export function median(values: number[]): number {
  const sorted = values.toSorted((a, b) => a - b);
  return (sorted[(sorted.length - 1) >> 1] + sorted[sorted.length >> 1]) / 2;
}

const kilobytes = ({ log }: Sample, field: string) =>
  [...log.matchAll(new RegExp(`"${field}":(\\d+)`, 'g'))].reduce((sum, [, size]) => sum + Number(size) / 1000, 0) ||
  undefined;

/** Runs the contenders in turn, round after round, so that a drift in the machine's speed touches all alike. */
export async function compare(
  contenders: Contender[],
  rounds: number,
  { prepare, check, env }: Work = {},
): Promise<Figure[]> {
  async function once(contender: Contender, command = contender.command): Promise<Sample> {
    await prepare?.();
    const result = await sample(command, env);
    await (contender.check ?? check)?.();
    return result;
  }
  // The first round warms the caches and counts the requests.
  const counted: Sample[] = [];
  for (const it of contenders) counted.push(await once(it, [...it.command, ...(it.requests?.args ?? [])]));
  for (const [index, contender] of profiling.dir ? contenders.entries() : []) {
    const { name, command } = contender;
    // The others run too, since one may leave the cluster as the next needs it.
    if (!name.startsWith('chartsweep')) {
      if (!contender.slow) await once(contender);
      continue;
    }
    const file = `${profiling.work}-${index}`;
    writeFileSync(join(profiling.dir, `${file}.log`), counted[index].log);
    await once(
      contender,
      command.toSpliced(1, 0, '--cpu-prof', `--cpu-prof-dir=${profiling.dir}`, `--cpu-prof-name=${file}.cpuprofile`),
    );
  }
  const samples = contenders.map(({ slow }, index): Sample[] => (slow ? [counted[index]] : []));
  for (let round = 0; round < Math.min(rounds, limits.rounds); round++) {
    for (const [index, it] of contenders.entries()) if (!it.slow) samples[index].push(await once(it));
  }
  return contenders.map(({ name, requests }, index) => ({
    name,
    runs: samples[index].length,
    ms: median(samples[index].map(({ ms }) => ms)),
    mib: Math.max(...samples[index].map(({ mib }) => mib)),
    cpuMs: median(samples[index].map(({ cpuMs }) => cpuMs)),
    sentKB: kilobytes(counted[index], 'sent'),
    readKB: kilobytes(counted[index], 'read'),
    requests: requests && counted[index].log.split('\n').filter((line) => requests.line.test(line)).length,
  }));
}
