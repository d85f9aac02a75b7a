// The manual's tables that follow from the code: whole pages under docs/reference, and marked parts of other pages.
import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import type { Command, Option } from 'commander';
import { load } from 'js-yaml';
import { createProgram } from '../../src/cli/program.ts';
import type { Host } from '../../src/commands/common/host.ts';
import { rulesOf, runSpecOf } from '../../src/engine/task.ts';
import type { Rule } from '../../src/kube/access.ts';
import { parsePlan } from '../../src/plan/plan.ts';
import { actions } from '../../src/plan/schema.ts';
import { REASONS } from '../../src/util/reasons.ts';
import { projectFile, projectRoot } from '../../test/support/process.ts';
import { planSchema, type Schema } from './plan-schema.ts';

const code = (text: string): string => `\`${text}\``;
const codes = (texts: string[]): string => texts.map(code).join(', ');
const row = (cells: string[]): string => `| ${cells.map((it) => it.replaceAll('|', '\\|')).join(' | ')} |`;
const table = (head: string[], rows: string[][]): string => [head, head.map(() => '---'), ...rows].map(row).join('\n');
const page = (title: string, ...parts: string[]): string => `${[`# ${title}`, ...parts].join('\n\n')}\n`;

const actionPages = (): string[] => readdirSync(join(projectRoot, 'docs/actions')).sort();

/** Each action's page is the one that has its table of fields. */
function pageOf(action: string): string {
  const found = actionPages().find((it) => projectFile('docs/actions', it).includes(`<!--fields:${action}-->`));
  if (!found) throw new Error(`No page in docs/actions has the lines <!--fields:${action}--> and <!--end-->`);
  return `actions/${found}`;
}

function fields(subject: string): string {
  const plan = planSchema();
  const step = plan.properties?.steps?.items ?? {};
  const selection = step.properties?.delete?.properties ?? {};
  const shared = Object.keys(selection).filter((key) => step.properties?.patch?.properties?.[key]);
  const schema = { plan, step, selection: step.properties?.delete }[subject] ?? step.properties?.[subject] ?? {};
  const all = Object.entries(schema.properties ?? {});
  const isShared = ([key, field]: [string, Schema]): boolean =>
    shared.includes(key) && selection[key]?.description === field.description;
  const own = all.filter(
    (it) => !(it[0] in actions && subject === 'step') && isShared(it) === (subject === 'selection'),
  );
  const required = (schema.required ?? []) as string[];
  const rows = own.map(([key, { description }]) => [
    code(key),
    `${required.includes(key) && subject !== 'selection' ? 'Required. ' : ''}${description}`,
  ]);
  const selects = subject in actions && all.some(isShared) ? 'It takes a [selection](../plan.md#selection).\n\n' : '';
  return (selects + (rows.length > 0 ? table(['Field', 'Meaning'], rows) : '')).trimEnd();
}

function actionList(): string {
  const rows = Object.entries(actions).map(([name, { description, defaultEvents }]) => [
    `[${code(name)}](${pageOf(name)})`,
    description,
    codes(defaultEvents?.events ?? []) +
      (defaultEvents?.if ? `, with ${codes(defaultEvents.if)}` : '') +
      (defaultEvents?.unless ? ` and no ${codes(defaultEvents.unless)}` : ''),
  ]);
  return table(['Action', 'What it does', 'Default events'], rows);
}

/** A value's meaning is the comment above it, which also covers the uncommented keys that follow with no gap. */
function values(): string {
  const text = projectFile('chart/values.yaml');
  const defaults = load(text) as Record<string, Record<string, unknown>>;
  const rows: { names: string[]; defaults: string[]; meaning: string }[] = [];
  let [comment, parent, isOpen] = [[] as string[], '', false];
  for (const line of text.split('\n')) {
    const [, indent, key] = /^((?: {2})?)(\w+):/.exec(line) ?? [];
    if (/^ *# \S/.test(line)) comment.push(line.replace(/^ *# +/, ''));
    if (!line) [comment, isOpen] = [[], false];
    if (!key) continue;
    if (!indent) parent = key;
    if (comment.length > 0) rows.push({ names: [], defaults: [], meaning: comment.join(' ') });
    if (comment.length > 0 || (isOpen && !indent)) {
      const value = indent ? defaults[parent]?.[key] : defaults[key];
      rows.at(-1)?.names.push(indent ? `${parent}.${key}` : key);
      if (typeof value !== 'object' && value !== '') rows.at(-1)?.defaults.push(String(value));
      isOpen = !indent;
    }
    comment = [];
  }
  return page(
    'Values',
    "The [plan's fields](../plan.md) are values too. [values.yaml](../../chart/values.yaml) has the longer defaults.",
    table(
      ['Value', 'Default', 'Meaning'],
      rows.map((it) => [codes(it.names), codes(it.defaults), it.meaning]),
    ),
  );
}

function flags(): string {
  const program = createProgram({ env: {} } as Host, () => {});
  const commands = program
    .createHelp()
    .visibleCommands(program)
    .filter((it) => it.name() !== 'help');
  const help = program.createHelp();
  const takers = new Map<string, { option: Option; names: string[] }>();
  for (const command of [program, ...commands] as Command[]) {
    for (const option of command.options.filter(({ hidden }) => !hidden)) {
      const key = `${option.flags} ${option.description}`;
      const names = command === program ? [] : [...(takers.get(key)?.names ?? []), command.name()];
      takers.set(key, { option, names });
    }
  }
  return page(
    'Commands and flags',
    table(
      ['Command', 'What it does'],
      commands.map((it) => [code(help.subcommandTerm(it).replace(' [options]', '')), it.description()]),
    ),
    table(
      ['Flag', 'Commands', 'Meaning'],
      [...takers.values()].map(({ option, names }) => [
        code(option.flags),
        names.join(', ') || 'all',
        help.optionDescription(option).replaceAll('"', ''),
      ]),
    ),
  );
}

/** The rules of the example above an action's fields, without those on chartsweep's state and Helm's records. */
function permissionsOf(action: string): string {
  const [above = ''] = projectFile('docs', pageOf(action)).split(`<!--fields:${action}-->`);
  const example = [...above.matchAll(/^```yaml\n(- .*?)^```/gms)].at(-1)?.[1];
  const plan = parsePlan(Buffer.from(`steps:\n${example}`), `the example of ${action}`);
  const invocation = { namespace: 'shop', release: 'shop', revision: 2 };
  const isState = ({ names }: Rule): boolean => /^(chartsweep-|sh\.helm\.)/.test(names?.[0] ?? '');
  const verbs = new Map<string, Set<string>>();
  // Some actions have permissions only on their events.
  const events = [undefined, ...plan.steps.flatMap((step) => step.events ?? [])];
  const rules = events.flatMap((event) => rulesOf(runSpecOf(plan, { ...invocation, event } as never)));
  for (const rule of rules.filter((it) => !isState(it))) {
    const resource = [rule.resource.split('.')[0], rule.subresource].filter(Boolean).join('/');
    verbs.set(resource, new Set([...(verbs.get(resource) ?? []), ...rule.verbs]));
  }
  const byVerbs = new Map<string, string[]>();
  for (const [resource, own] of verbs) {
    const key = codes([...own].sort());
    byVerbs.set(key, [...(byVerbs.get(key) ?? []), resource]);
  }
  return [...byVerbs].map(([own, resources]) => `${own} on ${resources.join(', ')}`).join('; ') || 'None';
}

const permissions = (): string =>
  page(
    'Permissions',
    "These are for the example on each action's page. `chartsweep rbac plan.yaml` prints those of your own plan.\n" +
      "Steps also use [chartsweep's state](../state.md#formats) and Helm's records, by name.",
    table(
      ['Action', 'Permissions'],
      Object.keys(actions).map((name) => [code(name), permissionsOf(name)]),
    ),
  );

const reasons = (): string =>
  page(
    'Reasons',
    'Every `reason` in a report is one of these.',
    Object.entries(REASONS)
      .sort(([a], [b]) => (a < b ? -1 : 1))
      .map(([reason, meaning]) => `- ${code(reason)}: ${meaning}`)
      .join('\n'),
  );

const withTables = (path: string): string =>
  projectFile(path).replace(
    /^(<!--(?:actions|fields:(\w+))-->\n).*?^(?=<!--end-->)/gms,
    (_, start: string, subject?: string) => `${start}\n${subject ? fields(subject) : actionList()}\n\n`,
  );

export const manualFiles = (): Record<string, string> => ({
  ...Object.fromEntries(
    ['plan.md', ...actionPages().map((it) => `actions/${it}`)].map((it) => [`docs/${it}`, withTables(`docs/${it}`)]),
  ),
  'docs/reference/values.md': values(),
  'docs/reference/flags.md': flags(),
  'docs/reference/permissions.md': permissions(),
  'docs/reference/reasons.md': reasons(),
});
