// Whether the API server would trust a webhook's server. The rules are those of Go, in which it is written.

import { X509Certificate } from 'node:crypto';
import { BlockList, isIP } from 'node:net';
import { connect, type TLSSocket } from 'node:tls';

/** Go takes only this label, and only at the start of a line. */
const CERTIFICATE = /^-----BEGIN CERTIFICATE-----[ \t\r]*\n[\w+/=\s]*^-----END CERTIFICATE-----[ \t\r]*$/gm;

const pemOf = (bundle: string): string => Buffer.from(bundle, 'base64').toString('latin1');

/** Whatever does not parse is passed over, as in Go. */
function certificatesOf(bundle: string): X509Certificate[] {
  return (pemOf(bundle).match(CERTIFICATE) ?? []).flatMap((block) => {
    try {
      return new X509Certificate(block);
    } catch {
      return [];
    }
  });
}

const timeOf = (date: string): string => new Date(date).toISOString().replace('.000', '');

/** Only a later version has extensions, and it begins with the tag of its number, inside two DER sequences. */
function isVersion1({ raw }: X509Certificate): boolean {
  const inside = (at: number): number => at + 2 + (raw.readUInt8(at + 1) > 0x80 ? raw.readUInt8(at + 1) - 0x80 : 0);
  return raw[inside(inside(0))] !== 0xa0;
}

/** Go ignores the common name. */
const isFor = (certificate: X509Certificate, host: string): boolean =>
  Boolean(isIP(host) ? certificate.checkIP(host) : certificate.checkHost(host, { subject: 'never' }));

function flawOf(certificate: X509Certificate, host: string, now: number): string | undefined {
  const { validFrom, validTo, ca } = certificate;
  if (Date.parse(validTo) < now) return `expired at ${timeOf(validTo)}`;
  if (Date.parse(validFrom) > now) return `is not valid before ${timeOf(validFrom)}`;
  if (ca || isVersion1(certificate)) return undefined;
  // A certificate that may sign no other still serves if it is the webhook's own.
  return isFor(certificate, host) ? undefined : `is neither a CA nor a certificate for ${host}`;
}

export const hasCertificate = (bundle: string): boolean => certificatesOf(bundle).length > 0;

/** Why a bundle, in base64, can vouch for no server at `host`. One good certificate among bad ones is enough. */
export function flawOfBundle(bundle: string, host: string, now: number): string | undefined {
  const flaws = certificatesOf(bundle).map((certificate) => flawOf(certificate, host, now));
  if (flaws.length > 0) return flaws.every(Boolean) ? flaws[0] : undefined;
  return pemOf(bundle).includes('PRIVATE KEY-----') ? 'holds a private key and no certificate' : 'holds no certificate';
}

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

/** Why the API server would reject the certificate shown for `name`. Nothing is sent, and no connection is no flaw. */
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
