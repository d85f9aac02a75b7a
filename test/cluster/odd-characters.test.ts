import { expect } from 'vitest';
import { api, expectExit, runPlan, test } from '../support/index.ts';
import { configMap } from '../support/state.ts';

test('a held value with characters that YAML reads otherwise than JSON comes back as it was', async ({ ns }) => {
  const text = 'a \u0085 b \u2028 c \u2029 d \u007f\u009f\ufeff\uffff \u{1f600}';
  const settings = await api.create(configMap(ns, 'settings', { annotations: { note: text } }, { key: text }));
  const holder = 'a \u2028 b';
  const selection = { resources: ['configmaps'], names: ['settings'], holder };
  const steps = [{ hold: { ...selection, set: { '/data/key': `held ${text}` } } }, { restore: { holder } }];

  expectExit(await runPlan(ns, steps, { args: ['--event', 'pre-upgrade'] }), 0);
  expect((await api.get(settings)).data).toEqual({ key: `held ${text}` });
  expectExit(await runPlan(ns, steps, { args: ['--event', 'post-upgrade'] }), 0);

  expect((await api.get(settings)).data).toEqual({ key: text });
});
