// Runs a credential plugin as kubectl does. client-node's runner hides its prompts and leaves it waiting for input.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { text } from 'node:stream/consumers';
import { setTimeout as delay } from 'node:timers/promises';
import { isatty } from 'node:tty';
import { codeOf } from '../util/errors.ts';
import type { Plugin } from './users.ts';

interface ExecStatus {
  token?: string;
  clientCertificateData?: string;
  clientKeyData?: string;
  expirationTimestamp?: string;
}

/** Standard error, for what a plugin has to say to the user. */
export interface Sink {
  write(text: string): void;
}

function requestFor({ apiVersion, cluster }: Plugin, interactive: boolean): string {
  const authority = cluster?.caFile && { 'certificate-authority-data': readFileSync(cluster.caFile, 'base64') };
  const spec = { cluster: cluster && { ...cluster.fields, ...authority }, interactive };
  return JSON.stringify({ apiVersion, kind: 'ExecCredential', spec });
}

/** No message here quotes the output, which may be a token. */
function statusIn(output: string, { apiVersion }: Plugin): ExecStatus {
  let answer: { apiVersion?: string; kind?: string; status?: ExecStatus } | undefined;
  try {
    answer = JSON.parse(output);
  } catch {
    // Reported with any other output that is no ExecCredential.
  }
  if (answer?.kind !== 'ExecCredential') throw new Error('did not print an ExecCredential.');
  if (answer.apiVersion !== apiVersion) throw new Error(`did not answer in ${apiVersion}, as its kubeconfig asks.`);
  const { token, clientCertificateData: cert, clientKeyData: key } = answer.status ?? {};
  if (!cert !== !key || !(token || cert)) throw new Error('gave neither a token nor a certificate with its key.');
  return answer.status as ExecStatus;
}

async function outputOf(plugin: Plugin, err: Sink, signal: AbortSignal): Promise<string> {
  const interactive = plugin.interactiveMode !== 'Never' && isatty(0);
  if (plugin.interactiveMode === 'Always' && !interactive) {
    throw new Error('needs a terminal, since its interactiveMode is Always, and standard input is not one.');
  }
  const child = spawn(plugin.command, plugin.args, {
    env: { ...plugin.env, KUBERNETES_EXEC_INFO: requestFor(plugin, interactive) },
    stdio: [interactive ? 'inherit' : 'ignore', 'pipe', isatty(2) ? 'inherit' : 'pipe'],
    signal,
  });
  let lastSaid = '';
  child.stderr?.setEncoding('utf8').on('data', (chunk: string) => {
    lastSaid = chunk;
    err.write(chunk);
  });
  const closed = new Promise((resolve) => child.on('close', resolve));
  // Not `closed`: a browser that the plugin has opened keeps its standard error open.
  const [[code, killedBy], output] = await Promise.all([once(child, 'exit'), child.stdout ? text(child.stdout) : '']);
  if (code !== 0) await Promise.race([closed, delay(500)]);
  // The log's next line has to start a line.
  if (lastSaid && !lastSaid.endsWith('\n')) err.write('\n');
  if (code === 0) return output;
  // Its words may hold a secret, so they go into no report.
  const hint = child.stderr && !lastSaid ? ', and printed no reason' : '. What it printed is on standard error';
  throw new Error(`failed with ${killedBy ?? `exit code ${code}`}${hint}.`);
}

/** `signal` ends the plugin. */
export async function runPlugin(plugin: Plugin, err: Sink, signal: AbortSignal): Promise<ExecStatus> {
  try {
    return statusIn(await outputOf(plugin, err, signal), plugin);
  } catch (error) {
    const { message, syscall } = error as NodeJS.ErrnoException;
    const missing = codeOf(error) === 'ENOENT' && syscall?.startsWith('spawn');
    const cause = syscall ? `cannot be started: ${message}.` : message;
    const hint = `is not installed. ${plugin.installHint ?? ''}`.trim();
    throw new Error(`the exec plugin ${plugin.command} ${missing ? hint : cause}`);
  }
}
