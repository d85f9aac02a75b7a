// Which servers are trusted, where Node and kubectl differ.
import { X509Certificate } from 'node:crypto';
import type { AgentOptions } from 'node:https';
import { isIP } from 'node:net';
import { checkServerIdentity, type PeerCertificate } from 'node:tls';
import type { Cluster } from '@kubernetes/client-node/dist/config_types.js';
import { systemCertsSync } from 'system-ca';
import { codeOf } from '../util/errors.ts';
import type { Environment } from './proxy.ts';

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

/** The system's authorities, from where kubectl looks. Node has only a list of its own. None if there is no store. */
export function systemAuthorities(env: Environment): string[] {
  try {
    return systemCertsSync({ env });
  } catch {
    return [];
  }
}
