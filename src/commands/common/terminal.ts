// What a person at a terminal sees while a command works: one live line, and the log as plain sentences.

import type { DestinationStream } from 'pino';
import type { Spinner } from 'yocto-spinner';
import type { RunEvent } from '../../engine/events.ts';
import { printable } from '../../util/text.ts';
import { type Flags, type Host, isRich } from './host.ts';

export interface Terminal {
  log: DestinationStream;
  show(event: RunEvent): void;
}

/** The line is drawn this long after a change, so that hundreds of changes a second do not each draw it. */
const DRAW_AFTER_MS = 80;

const PREFIXES: Record<string, string> = { warn: 'Warning: ', error: 'Error: ', fatal: 'Error: ' };

/** A line of the JSON log as text. Its fields are for those who debug, but a backup has no other copy. */
function inPlainWords(line: string): { level: string; text: string } {
  const { level, time: _, msg, step, backup, ...fields } = JSON.parse(line);
  const details = ['debug', 'trace'].includes(level) ? Object.entries(fields).map((it) => it.join('=')) : [];
  const words = [msg, ...details, ...(backup ? [JSON.stringify(backup)] : [])].join(' ');
  return { level, text: printable(`${PREFIXES[level] ?? ''}${step ? `${step}: ` : ''}${words}`) };
}

/** Follows a run, and gives the live line after each event that changes it. */
function progressLine(): (event: RunEvent) => string | undefined {
  let [steps, finished, done, total] = [0, 0, 0, 0];
  return (event) => {
    if (event.type === 'run-started') [steps, finished] = [event.steps, 0];
    if (event.type === 'step-finished') [finished, done, total] = [finished + 1, 0, 0];
    if (event.type === 'writing') total = done + event.count;
    if (event.type === 'changed') total = Math.max(total, ++done);
    if (!('task' in event)) return undefined;
    const place = finished < steps ? `[${finished + 1}/${steps}] ` : '';
    const count = event.type === 'waiting' && event.count && event.count > 1 ? `${event.count} objects: ` : '';
    const parts = [
      total > 0 && `${done} of ${total} done`,
      event.type === 'waiting' && `waiting for ${count}${event.what}`,
    ];
    return `${place}${event.task.name}: ${parts.filter(Boolean).join(', ') || 'started'}`;
  };
}

/** Where a live line cannot or must not be drawn, the log's own lines say what is awaited. */
export function openTerminal(host: Host, { logLevel }: Flags): Terminal {
  const isLive = isRich(host, 'err') && !host.env.NO_COLOR && host.env.CI === undefined && logLevel === 'info';
  const stream = isLive ? host.terminal?.() : undefined;
  const lineAfter = progressLine();
  let spinner: Spinner | undefined;
  if (stream) import('yocto-spinner').then((it) => (spinner = it.default({ stream, handleSignals: false })));
  let [text, drawing]: [string, NodeJS.Timeout | undefined] = ['', undefined];

  function draw(): void {
    drawing = undefined;
    const room = (stream?.columns || 80) - 3;
    const fitted = printable(text).slice(0, room);
    if (spinner?.isSpinning) spinner.text = fitted;
    else spinner?.start(fitted);
  }

  function stop(): void {
    clearTimeout(drawing);
    drawing = undefined;
    spinner?.stop();
  }

  // A second Ctrl-C exits at once, and must not leave the cursor hidden.
  host.interrupted.addEventListener('abort', () => {
    stop();
    spinner = undefined;
  });

  return {
    log: {
      write(line) {
        const { level, text } = inPlainWords(line);
        if (spinner?.isSpinning && level === 'info') return;
        spinner?.clear();
        host.err.write(`${text}\n`);
      },
    },
    show(event) {
      if (event.type === 'run-finished') return stop();
      const line = lineAfter(event);
      if (!line || !spinner) return;
      text = line;
      drawing ??= setTimeout(draw, DRAW_AFTER_MS).unref();
    },
  };
}
