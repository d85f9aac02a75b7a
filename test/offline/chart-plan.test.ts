// How values become the plan that the Job gets.
import { describe, expect, test } from 'vitest';
import { parsePlan } from '../../src/plan/plan.ts';
import { grantsOf, jobsOf, planOf, render, template } from '../support/rendering.ts';

const annotate = (annotations: object) => ({
  setMetadata: { resources: ['pods'], names: ['a'], annotations },
  events: ['pre-upgrade'],
});

const TEXTS = [
  'a: b\n---\nkind: Secret',
  `"quotes" 'and' \\ # <no value> & *a`,
  '$(HOME) $$(HOME) $$ $',
  ' yes ',
  '010',
  'é 日本 😀 \t \u2028 \u0085 \u007f \u001b',
  '%s }}',
  '',
];

describe.concurrent.for([3, 4] as const)('under Helm %i', (major) => {
  const stepsOf = async (values: object) => {
    const jobs = jobsOf(await render(values, { major }));
    expect(jobs).toHaveLength(1);
    return parsePlan(Buffer.from(planOf(jobs[0])), 'plan').steps;
  };

  test('text stays text, written out or given by a template', async () => {
    const texts = Object.fromEntries(TEXTS.map((text, index) => [`k${index}`, text]));
    const templates = Object.fromEntries(Object.keys(texts).map((key) => [key, `{{ .Values.global.${key} }}`]));
    const [written, templated] = await stepsOf({ global: texts, steps: [annotate(texts), annotate(templates)] });
    expect(written?.spec).toMatchObject({ annotations: texts });
    // Helm itself strips "<no value>" from whatever a template gives.
    expect(templated?.spec).toMatchObject({ annotations: { ...texts, k1: texts.k1?.replace('<no value>', '') } });
  });

  test('numbers, booleans and null survive', async () => {
    const [edit, remove] = await stepsOf({
      steps: [
        { ...annotate({ big: 20250101123456, part: 1.5, on: true, gone: null }), name: 'a', once: 1000000 },
        { delete: { resources: ['pods'], all: true, maxDeletes: 2000000 }, events: ['pre-upgrade'] },
      ],
    });
    const annotations = { big: '20250101123456', part: '1.5', on: 'true', gone: null };
    expect(edit).toMatchObject({ once: '1000000', spec: { annotations } });
    expect(remove?.spec).toMatchObject({ maxDeletes: 2000000 });
  });

  test('keys and events are templated too, and RBAC follows the result', async () => {
    const renamed = { '{{ .Release.Name }}-old': '{{ .Release.Namespace }}-{{ .Values.global.suffix }}' };
    const steps = [{ deleteWebhookConfigurations: { renamed }, events: ['{{ .Values.global.when }}'] }];
    const values = { steps, global: { suffix: 'new', when: 'pre-delete' } };
    expect(await stepsOf(values)).toMatchObject([
      { events: ['pre-delete'], spec: { renamed: { 'app-old': 'shop-new' } } },
    ]);
    const deletable = grantsOf(await render(values, { major })).filter(({ verb }) => verb === 'delete');
    const names = deletable.map(({ name }) => name).filter((name) => !name?.includes('chartsweep-'));
    expect(names).toEqual(['app-old', 'app-old']);
  });

  const remove = (spec: object) => [{ delete: { resources: ['pods'], all: true, ...spec }, events: ['pre-delete'] }];
  const prune = [{ prune: {} }];

  test.for<[string, object]>([
    ['stpes', { stpes: [] }],
    ['scaledown', { steps: [{ scaledown: { all: true } }] }],
    ['selecter', { steps: remove({ selecter: 'a=b' }) }],
    ['oneOf', { steps: [{ prune: {}, restore: {} }] }],
    ['repo', { steps: prune, image: { repo: 'a' } }],
    ['/timeout', { steps: prune, timeout: '0s' }],
    ['post-upgrades', { steps: prune, hookWeights: { 'post-upgrades': 1 } }],
    ['image.repository is not set', { steps: prune, image: {} }],
    ['steps[0] needs "events"', { steps: [{ delete: { resources: ['pods'], all: true } }] }],
    ['steps[0] needs "events"', { steps: [{ deleteWebhookConfigurations: { names: ['a'] } }] }],
    ['prune cannot run on rollout', { steps: [{ prune: {}, events: ['rollout'] }] }],
    ['prune cannot run on pre-rollback', { steps: [{ prune: {}, events: ['pre-rollback'] }] }],
    ['once needs the step to have a name', { steps: [{ prune: {}, once: true }] }],
    ['"certs" is not a resource', { steps: remove({ resources: ['certs'] }) }],
    ['"*" is not a resource', { steps: remove({ resources: ['{{ "*" }}'] }) }],
    ['"soon" is not one of', { steps: [{ prune: {}, events: ['{{ "soon" }}'] }] }],
    [
      'steps[0].delete.names[0]: "{{ .Values.global.app }}" gives no text',
      { steps: remove({ names: ['{{ .Values.global.app }}'] }) },
    ],
    ['128 KiB', { steps: [annotate({ a: 'x'.repeat(140_000) })] }],
  ])('`helm template` fails with: %s', async ([message, values]) => {
    expect(await template(values, { major })).toMatchObject({ code: 1, stderr: expect.stringContaining(message) });
  });

  test('with no steps it needs no image, and renders nothing', async () => {
    expect(await render({ image: {}, enabled: true, global: { any: 1 } }, { major })).toEqual([]);
  });
});
