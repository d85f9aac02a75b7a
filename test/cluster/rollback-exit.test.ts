// A failed rollback hook would leave the release pending. Any other run on that event says that it failed.
import { expect } from 'vitest';
import { chartsweep, test } from '../support/index.ts';
import { containerOf, jobsOf, render } from '../support/rendering.ts';

const steps = [{ events: ['post-rollback'], fail: { message: 'It went wrong.' } }];
const IN_POD = { KUBERNETES_SERVICE_HOST: '127.0.0.1' };

test.for([
  ['a hook', {}, 0, 0],
  ['a hook with a frozen revision', { frozenRevision: true }, 0, 0],
  ['a manual Job', { mode: 'manual' }, 3, 2],
] as const)(
  '%s exits as it should from a refused and from a bad rollback plan',
  async ([, values, ...codes], { ns }) => {
    const jobs = jobsOf(await render({ steps, ...values }, { namespace: ns }));
    const args = containerOf(jobs[0]).args.filter((it) => !it.startsWith('--job='));
    const codeOf = async (plan: object[]) => (await chartsweep(args, { plan, env: IN_POD })).code;

    expect([await codeOf(steps), await codeOf([{ events: ['post-rollback'], fail: {} }])]).toEqual(codes);
  },
);

test('a laptop gets the exit code of a refused rollback step', async ({ ns }) => {
  const args = ['run', '-n', ns, '--event=post-rollback', '--release=shop'];
  for (const more of [[], ['--revision=2']])
    expect((await chartsweep([...args, ...more], { plan: steps })).code).toBe(3);
});
