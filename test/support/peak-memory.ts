import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { tempDir } from './cleanup.ts';
import { chartsweep, type ProgramOptions } from './program.ts';

export const MEMORY_LIMIT_MIB = 256;

// On Linux, maxRSS starts from that of the process that forked this one.
const PROBE = `const fs = require('node:fs');
process.on('exit', () => {
  const own = process.platform === 'linux' && /VmHWM:\\s*(\\d+)/.exec(fs.readFileSync('/proc/self/status', 'utf8'))[1];
  fs.writeFileSync(__dirname + '/peak', String(own || process.resourceUsage().maxRSS));
});`;

/** Runs the built program, and adds its peak resident memory to the result. */
export async function measured(args: string[], options: ProgramOptions) {
  const dir = tempDir({ 'probe.cjs': PROBE });
  const result = await chartsweep(args, {
    ...options,
    plain: true,
    env: { NODE_OPTIONS: `--require "${join(dir, 'probe.cjs')}"` },
  });
  const peakMiB = Number(readFileSync(join(dir, 'peak'), 'utf8')) / 1024;
  return Object.assign(result, { peakMiB });
}
