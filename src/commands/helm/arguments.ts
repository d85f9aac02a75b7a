// `helm chartsweep preview RELEASE CHART` takes the flags of `helm upgrade` among its own. This sorts them apart.
import type { Option } from 'commander';
import { UsageError } from '../../util/errors.ts';

/** Helm's flags that take a value. Any other is taken for a switch, unless it is written `--flag=value`. */
const WITH_VALUES = [
  ...['--values', '--set', '--set-file', '--set-json', '--set-literal', '--set-string', '--labels', '--description'],
  ...['--version', '--repo', '--username', '--password', '--ca-file', '--cert-file', '--key-file', '--keyring'],
  ...['--post-renderer', '--post-renderer-args', '--history-max', '--burst-limit', '--qps', '--content-cache'],
  ...['--color', '--colour'],
];
const ALIASES: Record<string, string> = {
  '-f': '--values',
  '-l': '--labels',
  '-i': '--install',
  '--force': '--force-replace',
};

/** The preview decides on the dry run itself, and needs the Secrets. It prints none of them. */
const IGNORED = ['--dry-run', '--hide-secret'];

/** Helm's own formats. JSON is YAML too. */
const FORMATS: Record<string, string> = { table: 'text', yaml: 'json' };
const [ON, OFF] = [/^(1|t|true)$/i, /^(0|f|false)$/i];

/** Helm's timeout may be none, or longer than a run's can be. Such a one is left to Helm. */
function isHelmsAlone({ long, parseArg }: Option, value = ''): boolean {
  try {
    if (long === '--timeout') parseArg?.(value, undefined);
    return false;
  } catch {
    return true;
  }
}

/** A flag's name, and the value that is joined to it, as in `--set=a=b`, `-f=a.yaml` or `-fa.yaml`. */
function splitFlag(word: string): [name: string, value?: string] {
  const [, name = word, value] = /^(--[^=]+)=(.*)$/s.exec(word) ?? /^(-[^-])=?(.+)$/s.exec(word) ?? [];
  return [ALIASES[name] ?? name, value];
}

/**
 * Gives a preview's arguments as `OWN_FLAGS -- RELEASE CHART HELM_FLAGS`. Each of Helm's flags becomes one word, so none can
 * take the next for its value. Any other command line comes back as it is.
 */
export function regroup(args: string[], options: readonly Option[]): string[] {
  const [own, operands, helms]: [string[], string[], string[]] = [[], [], []];
  for (const rest = [...args]; rest.length > 0; ) {
    const word = rest.shift() as string;
    if (word === '--') operands.push(...rest.splice(0));
    else if (word === '-' || !word.startsWith('-')) operands.push(word);
    // Short flags may be joined, as in `-if values.yaml`, and this is the only one that takes no value.
    else if (/^-i[a-z]/.test(word)) rest.unshift('-i', `-${word.slice(2)}`);
    else {
      const [name, joined] = splitFlag(word);
      const option = options.find(({ long, short }) => long === name || short === name);
      const takesValue = option ? option.required : WITH_VALUES.includes(name);
      const value = joined ?? (takesValue ? rest.shift() : undefined);
      // Only the last word can lack its value, so the command is known by then.
      if (takesValue && value === undefined && operands[0] === 'preview')
        throw new UsageError(`${word} needs a value.`);
      if (IGNORED.includes(name) || (!takesValue && OFF.test(value ?? ''))) continue;
      const isBare = value === undefined || (!takesValue && ON.test(value));
      const spelled = option?.long === '--output' ? (FORMATS[value ?? ''] ?? value) : value;
      (option && !isHelmsAlone(option, value) ? own : helms).push(isBare ? name : `${option?.long ?? name}=${spelled}`);
    }
  }
  const [command, ...names] = operands;
  if (command !== 'preview' || names.length < 2) return args;
  if (names.length > 2) throw new UsageError(`preview takes a release and a chart, and was given: ${names.join(' ')}.`);
  return [command, ...own, '--', ...names, ...helms];
}
