// Asks a webhook's server for its certificate. Nothing is sent after the handshake.

import { BlockList, isIP } from 'node:net';
import { connect, type TLSSocket } from 'node:tls';
import { certificatesOf, isFor } from './ca-bundle.ts';

export interface Socket {
  host: string;
  port: number;
}

const CONNECT_MS = 3000;
/** As long as the API server gives a webhook by default. */
const HANDSHAKE_MS = 10_000;

/** Addresses that mean another machine here than at the API server, and those that are only for documentation. */
const RESERVED =
  '0.0.0.0/8 127.0.0.0/8 169.254.0.0/16 192.0.2.0/24 198.51.100.0/24 203.0.113.0/24 ::/127 fe80::/10 2001:db8::/32';

/** OpenSSL's verdicts that Go shares. It has others, such as for a short key, that would not stop the API server. */
const UNTRUSTED = /^(UNABLE_TO_(VERIFY_LEAF|GET_ISSUER)|(DEPTH_ZERO_)?SELF_SIGNED_CERT|CERT_SIGNATURE_FAILURE)/;
const OUT_OF_DATE = /^CERT_(HAS_EXPIRED|NOT_YET_VALID)$/;

const familyOf = (address: string): 'ipv4' | 'ipv6' => (isIP(address) === 6 ? 'ipv6' : 'ipv4');

export function isDiallable({ host }: Socket): boolean {
  const reserved = new BlockList();
  for (const [address = '', prefix] of RESERVED.split(' ').map((it) => it.split('/')))
    reserved.addSubnet(address, Number(prefix), familyOf(address));
  return !isIP(host) || !reserved.check(host, familyOf(host));
}

function flawOfPeer(socket: TLSSocket, name: string, bundle: string): string | undefined {
  const shown = socket.getPeerX509Certificate();
  if (!shown) return undefined;
  const verdict = String(socket.authorizationError ?? '');
  const isPinned = certificatesOf(bundle).some(({ raw }) => raw.equals(shown.raw));
  if (UNTRUSTED.test(verdict) && !isPinned) return 'its CA bundle does not verify';
  if (OUT_OF_DATE.test(verdict)) return 'is not valid now';
  return isFor(shown, name) ? undefined : `is not for ${name}`;
}

/** Why the API server would reject the certificate that a server shows for `name`. No connection proves nothing. */
export function flawInHandshake({ host, port }: Socket, name: string, bundle: string): Promise<string | undefined> {
  return new Promise((resolve) => {
    const options = {
      host,
      port,
      servername: isIP(name) ? undefined : name,
      ca: certificatesOf(bundle).map(String),
      // Go trusts any certificate in a bundle, and not only a root.
      allowPartialTrustChain: true,
      rejectUnauthorized: false,
      checkServerIdentity: () => undefined,
    };
    const socket = connect(options, () => end(flawOfPeer(socket, name, bundle))).on('error', () => end());
    // On a busy machine a timer can fire before the socket's events are read, so those get their turn first.
    const giveUp = (): void => void setImmediate(() => socket.connecting && end());
    let timer = setTimeout(giveUp, CONNECT_MS);
    socket.once('connect', () => {
      clearTimeout(timer);
      timer = setTimeout(() => end('it has not shown in time'), HANDSHAKE_MS);
    });
    function end(flaw?: string): void {
      clearTimeout(timer);
      socket.destroy();
      resolve(flaw);
    }
  });
}
