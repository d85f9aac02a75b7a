// The manual's links lead somewhere, and its plans are valid.
import { existsSync, readdirSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { load } from 'js-yaml';
import { expect, test } from 'vitest';
import { parsePlan } from '../../src/plan/plan.ts';
import { projectFile, projectRoot } from '../support/process.ts';

const docs = readdirSync(join(projectRoot, 'docs'), { recursive: true, encoding: 'utf8' });
const pages = [
  'README.md',
  'CHANGELOG.md',
  ...docs.filter((path) => path.endsWith('.md')).map((path) => join('docs', path)),
];
const yamlIn = (page: string) => [...projectFile(page).matchAll(/^```yaml\n(.*?)^```/gms)].map(([, text]) => text);

function leadsSomewhere(page: string, link: string): boolean {
  const [file, anchor] = link.split('#');
  const target = file ? join(dirname(page), file) : page;
  if (!existsSync(join(projectRoot, target))) return false;
  const slug = (heading: string) =>
    heading
      .toLowerCase()
      .replace(/[^\w -]/g, '')
      .replaceAll(' ', '-');
  return !anchor || [...projectFile(target).matchAll(/^#+ (.*)$/gm)].some(([, heading]) => slug(heading) === anchor);
}

test('every link within the manual leads to a page and a heading', () => {
  const links = pages.flatMap((page) =>
    [...projectFile(page).matchAll(/\]\((?!https?:)([^)]+)\)/g)].map(([, link]) => [page, link]),
  );
  expect(links.length).toBeGreaterThan(30);
  expect(links.filter(([page, link]) => !leadsSomewhere(page, link))).toEqual([]);
});

function mistakesIn(text: string): string[] {
  try {
    parsePlan(Buffer.from(text.startsWith('- ') ? `steps:\n${text}` : text), 'plan.yaml');
    return [];
  } catch (error) {
    return (error as Error).message.split('\n');
  }
}

test('every plan and step in the manual is valid, unless its page shows its mistakes word for word', () => {
  const plans = pages.flatMap((page) =>
    yamlIn(page)
      .filter((text) => /^(steps:|apiVersion: chartsweep|- )/.test(text))
      .map((text) => [page, text]),
  );
  expect(plans.length).toBeGreaterThan(10);
  expect(plans.flatMap(([page, text]) => mistakesIn(text).filter((line) => !projectFile(page).includes(line)))).toEqual(
    [],
  );
});

test("the README's values are those that the demo runs", () => {
  expect(load(yamlIn('README.md')[0])).toEqual(load(projectFile('test/demo/values.yaml')));
});

test('the plan reference shows the real messages for an invalid plan', () => {
  const [, plan, messages] = /```yaml\n([^`]*)```\s+```console\n\$ .*\n([^`]*)\n```/.exec(projectFile('docs/plan.md'));
  expect(mistakesIn(plan)).toEqual(messages.split('\n'));
});
