import { BlockList, isIP } from 'node:net';
import { UsageError } from '../util/errors.ts';

export type Environment = Record<string, string | undefined>;

function inRange(address: string, range: string): boolean {
  const [network = '', bits] = range.split('/');
  if (!isIP(network) || isIP(network) !== isIP(address)) return false;
  const family = isIP(network) === 6 ? 'ipv6' : 'ipv4';
  const width = family === 'ipv6' ? 128 : 32;
  const prefix = bits === undefined ? width : Number.parseInt(bits, 10);
  if (!Number.isInteger(prefix) || prefix < 0 || prefix > width) return false;
  const list = new BlockList();
  list.addSubnet(network, prefix, family);
  return list.check(address, family);
}

function exempts(entry: string, host: string, port: string): boolean {
  if (entry === '*' || inRange(host, entry)) return true;
  const [, pattern = '', onlyPort] = /^\[?(.*?)\]?(?::(\d+))?$/.exec(entry) ?? [];
  if (pattern === '' || (onlyPort && onlyPort !== port)) return false;
  if (isIP(host)) return inRange(host, pattern);
  const domain = pattern.replace(/^\*\./, '.');
  return domain.startsWith('.') ? host.endsWith(domain) : host === domain || host.endsWith(`.${domain}`);
}

export function hostOf(url: URL): string {
  return url.hostname.replace(/^\[|\]$/g, '');
}

/**
 * The proxy that the environment sets for a server, by Go's rules as kubectl has them: loopback is never proxied, and
 * NO_PROXY takes CIDR ranges. In a pod, the cluster's own addresses go direct whatever a policy has injected.
 */
function fromEnvironment(server: URL, env: Environment): string | undefined {
  const secure = server.protocol === 'https:';
  const proxy = secure ? env.HTTPS_PROXY || env.https_proxy : env.HTTP_PROXY || env.http_proxy;
  if (!proxy) return undefined;
  const cluster = env.KUBERNETES_SERVICE_HOST ? [env.KUBERNETES_SERVICE_HOST, '.svc', '.cluster.local'] : [];
  const direct = ['localhost', '127.0.0.0/8', '::1', ...cluster, ...(env.NO_PROXY || env.no_proxy || '').split(',')];
  const port = server.port || (secure ? '443' : '80');
  if (direct.some((entry) => exempts(entry.trim().toLowerCase(), hostOf(server), port))) return undefined;
  return proxy.includes('://') ? proxy : `http://${proxy}`;
}

/** The proxy for a server: the kubeconfig's `proxy-url`, else the environment's. */
export function proxyFor(server: URL, env: Environment, named?: string): string | undefined {
  const proxy = named || fromEnvironment(server, env);
  if (!proxy) return undefined;
  // It is not quoted, since it may hold a password.
  if (!URL.canParse(proxy) || !/^(https?|socks5h?):\/\//i.test(proxy)) {
    throw new UsageError('The proxy in proxy-url or HTTPS_PROXY is not an http://, https:// or socks5:// URL.');
  }
  // kubectl leaves the server's name for the proxy to resolve, which Node's agent does only for socks5h.
  return proxy.replace(/^socks5h?:/i, 'socks5h:');
}
