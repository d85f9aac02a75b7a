import {
  type IncomingHttpHeaders,
  type IncomingMessage,
  type OutgoingHttpHeaders,
  type ServerResponse,
  STATUS_CODES,
} from 'node:http';

export interface ProxiedRequest {
  method: string;
  path: string;
  query: Record<string, string>;
  headers: IncomingHttpHeaders;
  body: string;
  /** Access reviews and the server's own dry run of a patch store nothing, and nothing depends on an Event, so they do not count. */
  isWrite: boolean;
  /** Whether the real server answered it. */
  forwarded: boolean;
  /** What the client was told or, when it was told nothing, what the real server answered. */
  status?: number;
}

export interface Answer {
  status: number;
  headers: OutgoingHttpHeaders;
  body: Buffer;
}

/**
 * - `pass`: forward the request and give the answer.
 * - `reset`: drop the connection, without forwarding.
 * - `lose`: forward the request, then drop the connection.
 * - `stall`: never answer, and do not forward.
 * - `stall-body`: forward the request, give half of the answer, and go silent.
 * - An object: answer so, without forwarding. The default body is a Kubernetes Status.
 */
export type Fault =
  | 'pass'
  | 'reset'
  | 'lose'
  | 'stall'
  | 'stall-body'
  | { status: number; headers?: OutgoingHttpHeaders; body?: string | object };

/** Decides a request's fate; nothing means `pass`. To act after the server has, await `forward()`: it sends only once. */
export type FaultHook = (
  request: ProxiedRequest,
  forward: () => Promise<Answer>,
  // biome-ignore lint/suspicious/noConfusingVoidType: most hooks return nothing on most paths
) => Fault | void | Promise<Fault | void>;

export function recordOf({ method = '', url = '', headers }: IncomingMessage, body: Buffer): ProxiedRequest {
  const { pathname: path, searchParams } = new URL(url, 'https://localhost');
  const isTrial = method === 'PATCH' && searchParams.get('dryRun') === 'All';
  const isWrite = !['GET', 'HEAD'].includes(method) && !isTrial && !/\/(selfsubject\w*reviews|events)$/.test(path);
  const query = Object.fromEntries(searchParams);
  return { method, path, query, headers, body: body.toString(), isWrite, forwarded: false };
}

function invent({ status, headers, body }: Extract<Fault, object>): Answer {
  const reason = STATUS_CODES[status]?.replaceAll(' ', '');
  const content = body ?? {
    apiVersion: 'v1',
    kind: 'Status',
    status: 'Failure',
    code: status,
    reason,
    message: 'injected fault',
  };
  return {
    status,
    headers: { 'content-type': 'application/json', ...headers },
    body: Buffer.from(typeof content === 'string' ? content : JSON.stringify(content)),
  };
}

export async function deliver(
  fault: Fault,
  request: ProxiedRequest,
  response: ServerResponse,
  forward: () => Promise<Answer>,
): Promise<void> {
  if (fault === 'stall') return;
  if (fault === 'lose') await forward();
  if (fault === 'lose' || fault === 'reset') {
    response.destroy();
    return;
  }
  const { status, headers, body } = typeof fault === 'object' ? invent(fault) : await forward();
  request.status = status;
  response.writeHead(status, { ...headers, 'content-length': body.length });
  if (fault === 'stall-body') response.write(body.subarray(0, body.length / 2));
  else response.end(body);
}
