import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { writeFiles } from '../cleanup.ts';
import { run } from '../process.ts';

export const SERVICE_ADDRESS = '10.96.0.1';
export const NODE_ADDRESS = '10.200.0.1';

const EXTENSIONS = `[req]
distinguished_name = name
[name]
[ca]
basicConstraints = critical, CA:true
keyUsage = keyCertSign
[server]
extendedKeyUsage = serverAuth
subjectAltName = DNS:localhost, IP:127.0.0.1, IP:::1, IP:${SERVICE_ADDRESS}, IP:${NODE_ADDRESS}
[client]
extendedKeyUsage = clientAuth
`;

/** Writes a CA, a server and an administrator's certificate, and a key for signing ServiceAccount tokens. */
export async function createPki(dir: string): Promise<void> {
  writeFiles(dir, { 'openssl.cnf': EXTENSIONS });
  const openssl = (args: string) => run('openssl', args.split(' '), { cwd: dir });
  for (const name of ['ca', 'server', 'client', 'tokens']) {
    await openssl(`ecparam -name prime256v1 -genkey -noout -out ${name}.key`);
  }
  await openssl('req -x509 -config openssl.cnf -extensions ca -key ca.key -subj /CN=test-ca -days 365 -out ca.crt');
  for (const [name, subject] of Object.entries({ server: '/CN=test-server', client: '/O=system:masters/CN=admin' })) {
    await openssl(`req -new -config openssl.cnf -key ${name}.key -subj ${subject} -out ${name}.csr`);
    await openssl(
      `x509 -req -in ${name}.csr -CA ca.crt -CAkey ca.key -CAcreateserial -days 365 ` +
        `-extfile openssl.cnf -extensions ${name} -out ${name}.crt`,
    );
  }
}

export const readPem = (dir: string, file: string) => readFileSync(join(dir, file), 'utf8');
