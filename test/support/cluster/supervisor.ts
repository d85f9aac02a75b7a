// Owns one cluster from a process of its own, which outlives a killed test run for long enough to remove it all.
import { rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { cleanUp, onCleanup } from '../cleanup.ts';
import { type Facts, factsFile } from './facts.ts';
import { kubeconfigText } from './kubeconfig.ts';
import { createPki } from './pki.ts';
import { images } from './provider.ts';
import { type ProviderName, providers } from './select.ts';

const [provider, dir, version, lifetime] = process.argv.slice(2) as [ProviderName, string, string, 'keep' | 'tied'];
const site = { dir, version, bin: join(dir, 'bin') };

let ending = false;
function end(): void {
  if (ending) return;
  ending = true;
  cleanUp()
    .catch(console.error)
    .finally(() => process.exit());
}

onCleanup(() => rmSync(dir, { recursive: true, force: true, maxRetries: 5 }));
for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.on(signal, end);
process.on('disconnect', end);
// Once the parent has gone, nobody reads this pipe.
process.stderr.on('error', () => {});
setInterval(() => {}, 2 ** 30);

try {
  if (!process.connected) throw new Error('The parent has ended already.');
  await createPki(dir);
  const started = await providers[provider].start(site);
  const kubeconfig = join(dir, 'kubeconfig');
  writeFileSync(kubeconfig, kubeconfigText(started.admin, { token: started.admin.token }), { mode: 0o600 });
  const facts: Facts = { ...site, ...started, provider, kubeconfig, images, supervisorPid: process.pid };
  writeFileSync(factsFile(dir), JSON.stringify(facts, null, 2));
  if (lifetime === 'keep') process.off('disconnect', end);
  process.send?.(facts);
} catch (error) {
  console.error(error instanceof Error ? error.message : error);
  end();
}
