import { styleText } from 'node:util';
import type { DestinationStream } from 'pino';
import type { Overrides } from '../../kube/kubeconfig.ts';
import type { Environment } from '../../kube/proxy.ts';
import { printable } from '../../util/text.ts';

/** All that the commands use of the process. */
export interface Host {
  /** What it was called as, if that is not `chartsweep`. */
  name?: string;
  env: Environment;
  stdin(): NodeJS.ReadableStream;
  out(text: string): void;
  /** Standard error, where the log goes too. */
  err: DestinationStream;
  isTerminal(stream: 'in' | 'out' | 'err'): boolean;
  /** Standard error as a terminal that can be drawn on. */
  terminal?(): NodeJS.WriteStream;
  /** Ends on SIGTERM or SIGINT. */
  interrupted: AbortSignal;
  /** Leaves a summary where Kubernetes looks for one. */
  terminationMessage(text: string): void;
}

/** The options that every command has. */
export interface Flags {
  namespace?: string;
  kubeconfig?: string;
  context?: string;
  /** It was called as Helm's plugin, with these of Helm's flags. */
  overrides?: Overrides;
  output: 'text' | 'json' | 'plan' | 'markdown';
  dryRun?: boolean;
  timeout: number;
  logLevel: string;
  verbose?: boolean;
}

export const EXIT = { succeeded: 0, failed: 1, usage: 2, refused: 3, found: 4 } as const;

/** Prints a result as text, or as JSON of the given kind. */
export function print(host: Host, { output }: Flags, json: object, text: () => string): void {
  host.out(`${output === 'json' ? JSON.stringify({ apiVersion: 'chartsweep/v1', ...json }, null, 2) : text()}\n`);
}

export type Style = 'bold' | 'red' | 'green' | 'yellow' | 'cyan';
export type Paint = (style: Style, text: string) => string;

/** Whether a stream goes to a terminal that understands escape sequences. */
export const isRich = (host: Host, stream: 'out' | 'err'): boolean =>
  host.isTerminal(stream) && host.env.TERM !== 'dumb';

export const usesColour = (host: Host): boolean => isRich(host, 'out') && !host.env.NO_COLOR;

/** It also spells out the text's own control characters. Red and yellow are bold as well. */
export function painter(colour: boolean): Paint {
  if (!colour) return (_, text) => printable(text);
  const formatOf = (style: Style): Style[] => (style === 'red' || style === 'yellow' ? ['bold', style] : [style]);
  return (style, text) => styleText(formatOf(style), printable(text), { validateStream: false });
}
