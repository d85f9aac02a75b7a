// The entry point, and the only module that touches `process`.
import { writeFileSync } from 'node:fs';
import { isatty } from 'node:tty';
import { setFlagsFromString } from 'node:v8';
import pino from 'pino';
import type { Host } from '../commands/common/host.ts';
import { fitTerminationMessage } from '../commands/common/report.ts';
import { Failure } from '../util/errors.ts';
import { follow } from '../util/signals.ts';
import { execute } from './program.ts';

// Node loads the clock on first use, and can do so from its compiled form only until V8's flags change.
performance.now();

// V8 sizes its heap for speed. With 5,000 objects it would keep some 50 MiB more garbage than it does with these.
setFlagsFromString('--semi-space-growth-factor=1');
setFlagsFromString('--heap-growing-percent=30');
// V8 would optimize code that a short run is nearly done with, which takes a sixth of its processor time. With these it
// waits some eight times as long.
setFlagsFromString(
  process.version.startsWith('v20.')
    ? '--interrupt-budget=1000000'
    : '--invocation-count-for-maglev=4000 --invocation-count-for-turbofan=24000',
);

const interruption = follow(undefined);
for (const name of ['SIGTERM', 'SIGINT'] as const) {
  process.on(name, () => {
    // A second Ctrl-C means now. Whatever is held stays recorded.
    if (name === 'SIGINT' && interruption.signal.aborted) process.exit(1);
    interruption.abort(new Failure('terminated', `The run was stopped by ${name}.`));
  });
}

function terminationMessage(text: string): void {
  if (!process.env.KUBERNETES_SERVICE_HOST) return;
  try {
    // `r+` writes only to a file that the kubelet has made.
    writeFileSync('/dev/termination-log', fitTerminationMessage(text), { flag: 'r+' });
  } catch {
    // The same text is on standard output.
  }
}

// Both streams are synchronous, so nothing is lost at exit and the report comes after the last log line.
const stdout = pino.destination({ fd: 1, sync: true });

// The files in plugins/ start this one, and are named for their hosts.
const [, pluginOf] = /\b(helm|kubectl)-chartsweep(\.cjs)?$/.exec(process.argv[1] ?? '') ?? [];

const host: Host = {
  name: pluginOf && `${pluginOf} chartsweep`,
  env: process.env,
  stdin: () => process.stdin,
  out: (text) => stdout.write(text),
  err: pino.destination({ fd: 2, sync: true }),
  isTerminal: (stream) => isatty({ in: 0, out: 1, err: 2 }[stream]),
  terminal: () => process.stderr,
  interrupted: interruption.signal,
  terminationMessage,
};

// It exits outright, since a stalled connection or a hung exec plugin would keep the process alive.
execute(process.argv.slice(2), host).then((code) => process.exit(code));
