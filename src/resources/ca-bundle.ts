// Whether a client could trust a server through a CA bundle. It follows Go, in which the API server is written.

import { X509Certificate } from 'node:crypto';
import { isIP } from 'node:net';

/** Go takes only this label, and only at the start of a line. */
const CERTIFICATE = /^-----BEGIN CERTIFICATE-----[ \t\r]*\n[\w+/=\s]*^-----END CERTIFICATE-----[ \t\r]*$/gm;

/** Whatever does not parse is passed over, as in Go. */
function certificatesIn(pem: string): X509Certificate[] {
  return (pem.match(CERTIFICATE) ?? []).flatMap((block) => {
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
export const isFor = (certificate: X509Certificate, host: string): boolean =>
  Boolean(isIP(host) ? certificate.checkIP(host) : certificate.checkHost(host, { subject: 'never' }));

function flawOf(certificate: X509Certificate, host: string, now: number): string | undefined {
  const { validFrom, validTo, ca } = certificate;
  if (Date.parse(validTo) < now) return `expired at ${timeOf(validTo)}`;
  if (Date.parse(validFrom) > now) return `is not valid before ${timeOf(validFrom)}`;
  if (ca || isVersion1(certificate)) return undefined;
  // A certificate that may sign no other still serves if it is the webhook's own.
  return isFor(certificate, host) ? undefined : `is neither a CA nor a certificate for ${host}`;
}

export const certificatesOf = (bundle: string): X509Certificate[] =>
  certificatesIn(Buffer.from(bundle, 'base64').toString('latin1'));

export const hasCertificate = (bundle: string): boolean => certificatesOf(bundle).length > 0;

/** Why a bundle, in base64, can vouch for no server at `host`. One good certificate among bad ones is enough. */
export function flawOfBundle(bundle: string, host: string, now: number): string | undefined {
  const pem = Buffer.from(bundle, 'base64').toString('latin1');
  const flaws = certificatesIn(pem).map((certificate) => flawOf(certificate, host, now));
  if (flaws.length > 0) return flaws.every(Boolean) ? flaws[0] : undefined;
  return pem.includes('PRIVATE KEY-----') ? 'holds a private key and no certificate' : 'holds no certificate';
}
