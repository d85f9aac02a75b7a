import { load } from 'js-yaml';
import { expect, test } from 'vitest';
import { parsePlan } from '../../src/plan/plan.ts';

const CLEAN = `apiVersion: chartsweep/v1
kind: Plan
steps:
  - name: Arrêter l'API
    once: "7"
    continueOnError: true
    scaleDown:
      namespace: shared
      selector:
        tier: "2"
  - restore:
      namespace: shared
      wait: false
  - prune: {}
`;

const read = (content: string | Buffer) => parsePlan(Buffer.from(content), 'plan.yaml');
const crlf = CLEAN.replaceAll('\n', '\r\n');

test('the clean file is read as it is written', () => {
  expect(read(CLEAN).steps).toEqual([
    {
      name: "Arrêter l'API",
      once: '7',
      continueOnError: true,
      action: 'scaleDown',
      spec: { namespace: 'shared', selector: { tier: '2' } },
      events: ['pre-upgrade'],
    },
    {
      action: 'restore',
      spec: { namespace: 'shared', wait: false },
      events: ['post-upgrade', 'post-rollback', 'failure', 'post-delete'],
    },
    { action: 'prune', spec: {}, events: ['post-install', 'post-upgrade'] },
  ]);
});

test.for(
  Object.entries({
    'a BOM': `\ufeff${CLEAN}`,
    CRLF: crlf,
    'UTF-16 from PowerShell': Buffer.from(`\ufeff${crlf}`, 'utf16le'),
    'big-endian UTF-16': Buffer.from(`\ufeff${CLEAN}`, 'utf16le').swap16(),
    comments: `# Chores\n${CLEAN.replaceAll('\n', ' # why\n')}`,
    'a comment in Latin-1': Buffer.concat([Buffer.from('# é\n', 'latin1'), Buffer.from(CLEAN)]),
    'document markers': `%YAML 1.2\n---\n${CLEAN}...\n`,
    'empty documents': `---\n# Source: plan.yaml\n---\n${CLEAN}---\n`,
    'no last newline': CLEAN.trimEnd(),
    anchors: CLEAN.replace('shared', '&ns SHARED').replace('shared', '*ns').replace('SHARED', 'shared'),
    'merge keys': `x-place: &place {namespace: shared}\n${CLEAN.replaceAll('namespace: shared', '<<: *place')}`,
    JSON: JSON.stringify(load(CLEAN)),
    'JSON with tabs': JSON.stringify(load(CLEAN), null, '\t'),
    'yes and no': CLEAN.replace('true', 'yes').replace('false', 'No'),
    'brackets that close at the margin': CLEAN.replace(' {}', ' {\n}').replace(
      '\n        tier: "2"',
      ' {\n      tier: "2",\n      }',
    ),
    'bare numbers': CLEAN.replaceAll('"', ''),
    'an action with no value': CLEAN.replace(' {}', ''),
    'no header': CLEAN.slice(CLEAN.indexOf('steps')),
  }),
)('a plan with %s means the same', ([, content]) => {
  expect(read(content)).toEqual(read(CLEAN));
});

test.for([
  [
    '"7"',
    '1.10',
    'plan.yaml:5:5: steps[0].once: 1.10 is ambiguous: without quotes, YAML reads it as 1.1. Write "1.10"',
  ],
  ['"2"', '010', 'plan.yaml:10:9: steps[0].scaleDown.selector.tier: 010 is ambiguous'],
  ['"2"', 'yes', 'yes is ambiguous: without quotes, YAML reads it as true'],
  ['"2"', '', 'selector.tier: must be text, but has no value'],
  ['wait', 'Wait', 'plan.yaml:13:7: steps[1].restore.Wait: is not a known field. Did you mean "wait"?'],
  ['wait', 'constructor', 'steps[1].restore.constructor: is not a known field'],
  ['wait', '__proto__', 'steps[1].restore.__proto__: is not a known field'],
  ['false', '"false"', 'must be true or false, not "false". Remove the quotes'],
  ['{}', '{maxDeletes: "5"}', 'Remove the quotes'],
  ['{}', '{resources: [deploymnets]}', 'deployments.apps'],
  ['{}', '{wanted: web}', 'must be a list'],
  ['{}', '{release: {{ .Release.Name }}}', "templates work only in the chart's values"],
  ['once: "7"', 'timeout: 30', 'it needs a unit, as in "30s"'],
  ['once: "7"', 'events: [preupgrade]', 'Did you mean "pre-upgrade"?'],
  ['once: "7"', 'name: again', 'plan.yaml:5:5: duplicated mapping key'],
  ['- prune', '  prune', 'has 2 actions (restore, prune)'],
  ['{}', '{wanted: [\n  a,\n  ]\n}\n  - prun: {}', 'plan.yaml:18:5: steps[3].prun'],
  ['shared', '[shared', 'plan.yaml:9:7: deficient indentation; a bracket or a quote before this may be left open'],
  ['      wait', '\twait', 'tab'],
  ['kind: ', 'kind:\u00a0', 'no-break space'],
  ['tier: "2"', 'tier:\u00a0"2"', 'a no-break space, U+00A0'],
  ['shared', 'shared\u00a0', 'a no-break space, U+00A0'],
  ['wait', '\u200bwait', 'an invisible character, U+200B'],
  ['- prune', '\u2013 prune', 'items start with a plain "-"'],
  [CLEAN, '// exported\n{\n"steps": []\n}', 'a comment starts with "#"'],
  [CLEAN, '{\n"steps": [\n{"prune": {}} // why\n]\n}', 'a comment starts with "#"'],
  ['apiVersion', '```yaml\napiVersion', 'Markdown'],
  ['  - prune: {}', '---\nsteps: []', 'it holds 2 YAML documents'],
  [CLEAN, '- prune: {}', 'put the steps under "steps:"'],
  [CLEAN, '# nothing', 'it is empty'],
])('%j written as %j is explained', ([from = '', to = '', message]) => {
  expect(() => read(CLEAN.replace(from, to))).toThrow(message);
});

test('a value in a legacy encoding is refused, not written with a character lost', () => {
  const plan = 'steps:\n- setMetadata: {resources: [cm], names: [a], annotations: {team: Café}}';
  expect(() => read(Buffer.from(plan, 'latin1'))).toThrow('plan.yaml: it is not UTF-8, so "Caf\ufffd" has lost');
});

test('every mistake is told at once, in the order of the file', () => {
  const text = CLEAN.replace('Plan', 'plan')
    .replace('shared', 'Shared')
    .replace('wait', 'wiat')
    .replace('prune', 'prun');
  expect(() => read(text)).toThrow(/^plan.yaml:2:1: .*\nplan.yaml:8:7: .*\nplan.yaml:13:7: .*\nplan.yaml:14:5: .*$/);
});
