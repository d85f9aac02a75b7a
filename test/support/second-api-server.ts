import { join } from 'node:path';
import { createApi } from './api.ts';
import { tempDir, writeFiles } from './cleanup.ts';
import { startApiServer } from './cluster/control-plane.ts';
import { cluster } from './cluster/facts.ts';
import { base64, kubeconfigText } from './cluster/kubeconfig.ts';
import { createPki, readPem } from './cluster/pki.ts';

/** Starts a real API server with its own etcd and CA, and no controllers. Its kubeconfig embeds a client certificate. */
export async function secondApiServer() {
  const dir = tempDir();
  await createPki(dir);
  const started = await startApiServer({ dir, bin: cluster.bin, version: cluster.version });
  let { daemon } = started;
  const user = {
    'client-certificate-data': base64(readPem(dir, 'client.crt')),
    'client-key-data': base64(readPem(dir, 'client.key')),
  };
  writeFiles(dir, { kubeconfig: kubeconfigText(started.admin, user) });
  const api = createApi(() => started.admin, { keep: true });
  return {
    kubeconfig: join(dir, 'kubeconfig'),
    admin: started.admin,
    dir,
    etcd: started.etcd,
    api,
    /** Kills the API server. Its data stays, for `restart`. */
    stop: () => daemon.stop(),
    async restart(): Promise<void> {
      await daemon.stop();
      daemon = await started.launch();
    },
  };
}
