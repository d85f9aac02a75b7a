import { expect, test } from 'vitest';
import { tempFile } from '../support/cleanup.ts';
import { chartsweep } from '../support/program.ts';

const PROBE = `const v8 = require('node:v8');
v8.setFlagsFromString = () => console.log(process.moduleLoadList.includes('NativeModule perf_hooks'));`;

test("the built program has loaded Node's clock before it changes V8's flags", async () => {
  const env = { NODE_OPTIONS: `--require "${tempFile('probe.cjs', PROBE)}"` };
  expect((await chartsweep(['--version'], { env, plain: true })).stdout).toMatch(/^true\n/);
});

test.for([['--help'], ['validate'], ['run', '--no-such-flag']])(
  "%s ends in the test's process as it does in the built program",
  async (args) => {
    const plan = [{ scaleDown: { names: ['café'] } }];
    expect(await chartsweep(args, { plan })).toEqual(await chartsweep(args, { plan, plain: true }));
  },
);
