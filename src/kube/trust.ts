// Which servers are trusted, where Node and kubectl differ.
import { X509Certificate } from 'node:crypto';
import { readdirSync, readFileSync } from 'node:fs';
import type { AgentOptions } from 'node:https';
import { isIP } from 'node:net';
import { delimiter, join } from 'node:path';
import { checkServerIdentity, type PeerCertificate } from 'node:tls';
import type { Cluster } from '@kubernetes/client-node/dist/config_types.js';
import { codeOf } from '../util/errors.ts';
import type { Environment } from './proxy.ts';

/** Where Linux distributions keep the system's authorities. */
const BUNDLES = [
  '/etc/ssl/certs/ca-certificates.crt',
  '/etc/pki/tls/certs/ca-bundle.crt',
  '/etc/ssl/ca-bundle.pem',
  '/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem',
  '/etc/ssl/cert.pem',
];
const DIRECTORIES = ['/etc/ssl/certs', '/etc/pki/tls/certs'];

function checkIdentity(host: string, certificate: PeerCertificate): Error | undefined {
  const address = host.replace(/^\[|\]$/g, '');
  // Several Node releases reject valid certificates for IPv6 addresses (nodejs/node#64144), so OpenSSL checks those.
  if (isIP(address) === 6 && new X509Certificate(certificate.raw).checkIP(address)) return undefined;
  // Node would accept a name that is only the certificate's common name.
  return checkServerIdentity(host, { ...certificate, subject: { ...certificate.subject, CN: '' } });
}

export function verificationFor({ skipTLSVerify, tlsServerName }: Cluster): AgentOptions {
  return {
    // Stated outright, so that NODE_TLS_REJECT_UNAUTHORIZED cannot hand the credentials to any server.
    rejectUnauthorized: !skipTLSVerify,
    // Any certificate in the bundle ends the chain, and not only a root.
    allowPartialTrustChain: true,
    // An address may be what is verified, but TLS does not allow it as the name that is sent.
    ...(tlsServerName && isIP(tlsServerName) && { servername: '' }),
    checkServerIdentity: (host, certificate) => checkIdentity(tlsServerName || host, certificate),
  };
}

export const isUnknownAuthority = (error: unknown): boolean =>
  /^UNABLE_TO_(GET_ISSUER_CERT|VERIFY_LEAF_SIGNATURE)|SELF_SIGNED_CERT/.test(codeOf(error) ?? '');

function orNothing(read: () => string[]): string[] {
  try {
    return read();
  } catch {
    return [];
  }
}

/** The system's authorities as one PEM bundle, from where kubectl looks on Linux. Node has only a list of its own. */
export function systemAuthorities(env: Environment): string {
  const inDirectories = (env.SSL_CERT_DIR ? env.SSL_CERT_DIR.split(delimiter) : DIRECTORIES).flatMap((directory) =>
    orNothing(() => readdirSync(directory).map((name) => join(directory, name))),
  );
  const certificates = [...(env.SSL_CERT_FILE ? [env.SSL_CERT_FILE] : BUNDLES), ...inDirectories].flatMap((file) =>
    orNothing(
      () => readFileSync(file, 'latin1').match(/-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----/g) ?? [],
    ),
  );
  // OpenSSL stops reading a bundle at its first damaged certificate.
  return [...new Set(certificates)].flatMap((pem) => orNothing(() => [new X509Certificate(pem).toString()])).join('');
}
