import type { DestinationStream } from 'pino';
import type { Environment } from '../kube/proxy.ts';

/** All that the commands use of the process. */
export interface Host {
  env: Environment;
  stdin(): NodeJS.ReadableStream;
  out(text: string): void;
  /** Standard error, where the log goes too. */
  err: DestinationStream;
  isTerminal(stream: 'in' | 'out' | 'err'): boolean;
  /** Ends on SIGTERM or SIGINT. */
  interrupted: AbortSignal;
  /** Leaves a summary where Kubernetes looks for one. */
  terminationMessage(text: string): void;
}

export interface Flags {
  namespace?: string;
  kubeconfig?: string;
  context?: string;
  output: 'text' | 'json' | 'plan';
  dryRun?: boolean;
  timeout: number;
  logLevel: string;
}

export const EXIT = { succeeded: 0, failed: 1, usage: 2, refused: 3, found: 4 } as const;

/** Prints a result as text, or as JSON of the given kind. */
export function print(host: Host, { output }: Flags, json: object, text: () => string): void {
  host.out(`${output === 'json' ? JSON.stringify({ apiVersion: 'chartsweep/v1', ...json }, null, 2) : text()}\n`);
}
