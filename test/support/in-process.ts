// Runs a command line within the test's own process, which costs a fraction of starting the program.
import { AsyncLocalStorage } from 'node:async_hooks';
import { subscribe } from 'node:diagnostics_channel';
import type { Agent } from 'node:http';
import { createRequire } from 'node:module';
import { Readable } from 'node:stream';
import { compileFunction } from 'node:vm';
import { build } from 'esbuild';
import { FORMAT, PLUGINS } from '../../scripts/slim.mjs';
import { onCleanup } from './cleanup.ts';
import { projectRoot, type RunResult } from './process.ts';

/** Bundled as the program is, so that what the build leaves out of the libraries is missed here too. */
async function loadProgram(): Promise<typeof import('../../src/cli/program.ts')> {
  const source = { absWorkingDir: projectRoot, entryPoints: ['src/cli/program.ts'] };
  const { outputFiles } = await build({ ...FORMAT, ...source, minify: false, plugins: PLUGINS });
  const bundle = { exports: {} };
  compileFunction(outputFiles[0].text, ['module', 'require'])(bundle, createRequire(import.meta.url));
  return bundle.exports;
}

const { execute } = await loadProgram();

// The program leaves its connections to the end of its process.
const agentsOfRun = new AsyncLocalStorage<Set<Agent>>();
subscribe('http.client.request.start', ({ request }) => agentsOfRun.getStore()?.add(request.agent));

export async function runInProcess(
  args: string[],
  env: NodeJS.ProcessEnv,
  input: string | Buffer = '',
  atTerminal = false,
): Promise<RunResult> {
  const output = { stdout: '', stderr: '' };
  const writeTo = (stream: keyof typeof output) => (text: string) => {
    output[stream] += text;
  };
  const [ending, agents] = [new AbortController(), new Set<Agent>()];
  const end = () => {
    ending.abort(new Error('The test has ended.'));
    for (const agent of agents) agent.destroy();
  };
  onCleanup(end);
  const host = {
    env,
    stdin: () => Readable.from([Buffer.from(input)]),
    out: writeTo('stdout'),
    err: { write: writeTo('stderr') },
    isTerminal: () => atTerminal,
    interrupted: ending.signal,
    terminationMessage() {},
  };
  const code = await agentsOfRun.run(agents, () => execute(args, host));
  const result = { code, signal: null, ...output };
  end();
  return result;
}
