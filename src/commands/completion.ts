// `completion` prints a shell's script. On each Tab that script calls `complete`, and so do Helm and kubectl.
import { RootCommand, type Command as TabCommand } from '@bomb.sh/tab';
import { Command, type Option } from 'commander';
import { loadHistory } from '../state/history.ts';
import { printable } from '../util/text.ts';
import { connect } from './common/connect.ts';
import { EXIT, type Flags, type Host } from './common/host.ts';
import { GLOBAL_OPTIONS, withOptions } from './common/options.ts';
import { HELM_PLUGIN, withHelmSettings } from './helm/settings.ts';

export const SHELLS = ['bash', 'zsh', 'fish'];

/** A person is waiting at the prompt. */
const PATIENCE_MS = 2000;
/** The answer that has the shell complete a file's name, in the protocol of Cobra that all the callers speak. */
const ANY_FILE = ':0\n';

export async function completion(host: Host, _: Flags, shell = ''): Promise<number> {
  // The library's script for bash declares read-only variables, so it must not be read twice, and never offers files.
  if (shell === 'bash') host.out('if ! declare -F __chartsweep_complete >/dev/null; then\n');
  new RootCommand().setup('chartsweep', 'chartsweep', shell);
  if (shell === 'bash') host.out('fi\ncomplete -o default -F __chartsweep_complete chartsweep\n');
  return EXIT.succeeded;
}

/** The stored runs, newest first. The history is input, and a shell expands what it is offered, so only plain IDs pass. */
async function storedRuns(host: Host, typed: Flags): Promise<[id: string, description: string][]> {
  const flags = { ...withHelmSettings(host, typed), timeout: PATIENCE_MS, logLevel: 'silent' };
  const { server, stop, namespace } = connect(host, flags);
  const { runs } = (await loadHistory(server().client(stop), namespace)).content;
  const plain = runs.filter(({ run }) => /^\w[\w-]*$/.test(run)).reverse();
  return plain.map(({ run, plan, status }) => [run, printable(`${plan}, ${status}`)]);
}

function addOptions(target: TabCommand, options: readonly Option[]): void {
  for (const { long = '', short, description, required, argChoices = [], hidden } of options) {
    if (hidden) continue;
    const [name, alias] = [long.slice(2), short?.slice(1)];
    if (!required) target.option(name, description, alias);
    else target.option(name, description, (offer) => argChoices.map((it) => offer(it, '')), alias);
  }
}

/** What the finished words say. One that is wrong only makes the answer less exact. */
function readTyped(words: string[], options: Option[]): { flags: Flags; operands: string[] } {
  const reader = withOptions(new Command(), options)
    .exitOverride()
    .configureOutput({ writeErr() {} });
  try {
    return { operands: reader.parseOptions(words).operands, flags: reader.opts() };
  } catch {
    return { operands: [], flags: reader.opts() };
  }
}

/** Prints what may follow. The last of `words` is the one that is being typed. */
export async function complete(host: Host, program: Command, words: string[]): Promise<number> {
  const [finished, current = ''] = [words.slice(0, -1), words.at(-1)];
  const commands = program.createHelp().visibleCommands(program);
  const command = commands.find((it) => finished.includes(it.name()));
  const options = [...GLOBAL_OPTIONS, ...(command?.options ?? [])];
  const awaiting = options.find((it) => it.required && [it.long, it.short].includes(finished.at(-1) ?? ''));
  const { flags, operands } = readTyped(finished, options);
  const argument = awaiting || current.startsWith('-') ? undefined : command?.registeredArguments[operands.length - 1];
  // Helm's flags are not known here, so any word among them may be a chart or a file of values.
  const isAmongHelms =
    host.name === HELM_PLUGIN && command?.name() === 'preview' && !awaiting && !current.startsWith('-');
  if (awaiting?.flags.endsWith('file>') || isAmongHelms || ['plan', 'file'].includes(argument?.name() ?? '')) {
    host.out(ANY_FILE);
    return EXIT.succeeded;
  }

  const runs = argument?.name() === 'run' ? await storedRuns(host, flags).catch(() => []) : [];
  const values = [...runs, ...(argument?.argChoices ?? []).map((it) => [it, ''] as const)];
  const root = new RootCommand();
  root.optionLookupMode = 'parent-first';
  addOptions(root, program.createHelp().visibleOptions(program));
  for (const it of commands) {
    const added = root.command(it.name(), it.description());
    addOptions(added, it.options);
    if (it === command) added.argument('value', (offer) => values.map(([value, text]) => offer(value, text)), true);
  }
  root.parse([...finished, current]);
  return EXIT.succeeded;
}
