// Completion in the real shells, on a terminal where the shell needs one.
import { existsSync, symlinkSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect } from 'vitest';
import { condaPackage } from '../support/cluster/tools.ts';
import { api, cluster, expectExit, programPath, run, runPlan, tempDir, test } from '../support/index.ts';

/** Each gives the line that the shell makes of the typed one, after one Tab. */
const SHELLS = {
  async bash(line: string) {
    const library = join(dirname(await condaPackage('bash-completion=2.11')), 'share/bash-completion/bash_completion');
    const setUp = `source ${library}; source <(chartsweep completion bash); source <(chartsweep completion bash)`;
    return typedInto('bash --norc --noprofile', setUp, line);
  },
  zsh: (line: string) =>
    typedInto('zsh -f', 'autoload -U compinit; compinit -u -D; bindkey -e; source <(chartsweep completion zsh)', line),
  async fish(line: string) {
    const script =
      'chartsweep completion fish | source; set found (complete -C $argv[1] | cut -f1); echo "<$(string replace -r \'\\S*$\' -- "$found" $argv[1])>"';
    return [join(await condaPackage('fish=4.6.0'), 'fish'), '--no-config', '-c', script, line];
  },
};

/** zsh lends its pseudo-terminal. After the Tab, the line is turned into a command that prints it. */
async function typedInto(shell: string, setUp: string, line: string): Promise<string[]> {
  const bin = await condaPackage('zsh=5.9');
  const script = `path=(${bin} $path); zmodload zsh/zpty; zpty it $1
    zpty -w it "$2; echo set''-up"; zpty -r it said '*set-up*'; print -r -- $said
    zpty -w it "$3"$'\\t\\C-a'"printf '\\\\74%s\\\\76' \\""$'\\C-e'"\\"; echo the''-end"; zpty -r it said '*the-end*'; print -r -- $said; zpty -d it`;
  return [join(bin, 'zsh'), '-f', '-c', script, 'zsh', shell, setUp, line];
}

test.for(Object.keys(SHELLS))('%s completes commands, flags, values, files and run IDs', async (shell, { ns }) => {
  const cwd = tempDir({ 'chores.yaml': '' });
  symlinkSync(programPath, join(cwd, 'chartsweep'));
  const env = { PATH: `${cwd}:${process.env.PATH}`, HOME: cwd, KUBECONFIG: cluster.kubeconfig, TERM: 'vt100' };
  async function completed(line: string): Promise<string> {
    const [program, ...args] = await SHELLS[shell](line);
    const { stdout } = await run(program, args, { cwd, env });
    expect(stdout).not.toMatch(/readonly|not found/);
    return /<(chartsweep [^>]*)>/.exec(stdout)?.[1].trim() ?? stdout;
  }
  await api.create({ apiVersion: 'v1', kind: 'ConfigMap', metadata: { namespace: ns, name: 'old' } });
  const { report } = expectExit(await runPlan(ns, [{ delete: { resources: ['cm'], names: ['old'] } }]), 0);
  // Whoever may edit the namespace can write the history.
  const history = await api.get({ apiVersion: 'v1', kind: 'ConfigMap', namespace: ns, name: 'chartsweep-history' });
  const state = JSON.parse(history.data['state.json']);
  state.runs.push({ ...state.runs[0], run: '$(touch ran)' });
  state.runs[0].plan = '$(touch ran)\n`touch ran`';
  await api.patch(history, { data: { 'state.json': JSON.stringify(state) } });

  for (const [typed, expected] of [
    ['hist', 'history'],
    ['scan --pend', 'scan --pending-for'],
    ['scan --kubec', 'scan --kubeconfig'],
    ['scan -o mark', 'scan -o markdown'],
    ['run --dry-run chor', 'run --dry-run chores.yaml'],
    [`undo -n ${ns} `, `undo -n ${ns} ${report.run}`],
  ])
    expect(await completed(`chartsweep ${typed}`)).toBe(`chartsweep ${expected}`);
  expect(existsSync(join(cwd, 'ran'))).toBe(false);
});
