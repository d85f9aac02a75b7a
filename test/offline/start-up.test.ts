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
  "the tests' quick start ends %s as a plain start does",
  async (args) => {
    const plan = [{ scaleDown: { names: ['café'] } }];
    expect(await chartsweep(args, { plan })).toEqual(await chartsweep(args, { plan, plain: true }));
  },
);

test("the tests' quick start never runs the compiled form of another build of the same length", async () => {
  for (const word of ['one', 'two']) {
    const program = tempFile('chartsweep.cjs', `#!/usr/bin/env node\nconsole.log('${word}');`);
    expect((await chartsweep([], { program })).stdout).toBe(`${word}\n`);
  }
});
