// npm run demo: makes a mess on a throwaway cluster, and lets a real `helm upgrade` clean it up.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { load } from 'js-yaml';
import { api } from '../support/api.ts';
import { app, counts } from '../support/app.ts';
import { withCleanup } from '../support/cleanup.ts';
import { kubectl } from '../support/clients.ts';
import { cluster } from '../support/cluster/facts.ts';
import { startCluster } from '../support/cluster/lifecycle.ts';
import { whyNoPods } from '../support/cluster/local.ts';
import { chartsweep } from '../support/program.ts';
import { webhookConfiguration } from '../support/webhooks.ts';
import { deployment } from '../support/workloads.ts';

const VALUES = readFileSync(new URL('values.yaml', import.meta.url), 'utf8');
const SHARED = 'ollama-shared';

const heading = (text: string) => console.log(`\n== ${text}\n`);
const webhook = (name: string) =>
  webhookConfiguration('mutating', name, { service: { namespace: 'shop', name: 'api' } });
const service = {
  apiVersion: 'v1',
  kind: 'Service',
  metadata: { name: 'api' },
  spec: { selector: { workload: 'api' }, ports: [{ port: 443 }] },
};

async function show(): Promise<void> {
  const columns =
    'custom-columns=KIND:.kind,NAMESPACE:.metadata.namespace,NAME:.metadata.name,READY:.status.readyReplicas';
  process.stdout.write(
    (await kubectl(['get', 'deployments,mutatingwebhookconfigurations', '-A', '-o', columns])).stdout,
  );
}

/** Helm 4 prints each hook's log as one quoted line, in which the report follows chartsweep's JSON lines. */
function reportsIn(output: string): string {
  const reports = [...output.replaceAll('\\n', '\n').matchAll(/^STEP .*?^Run [^"\n]*/gms)].map(([report]) => report);
  assert.equal(reports.length, 2, output);
  return reports.join('\n\n');
}

async function demo(): Promise<void> {
  if (!cluster.hasPods)
    throw new Error(`The demo runs real pods, and ${whyNoPods()}. Run it as root, or with Docker and kind.`);
  heading('Making a mess');
  for (const name of ['shop', SHARED]) {
    await api.create({
      apiVersion: 'v1',
      kind: 'Namespace',
      metadata: { name, labels: { 'pod-security.kubernetes.io/enforce': 'restricted' } },
    });
  }
  const shop = app(4, 'shop');
  const current = [deployment(undefined, 'api'), service];
  console.log('Installing the release "shop", and the release "ollama" that it shares with others.');
  await app(4, SHARED, 'ollama').deploy([deployment(undefined, 'ollama', { replicas: 2 })], { args: ['--wait'] });
  await shop.deploy(current, { args: ['--wait'] });
  console.log('Registering "mutating-config", as the old version of shop did when it started.');
  await api.create(webhook('mutating-config'));
  console.log('Failing an upgrade that adds the Deployment "old-api". Helm will never remove it.');
  await shop.fail([...current, deployment(undefined, 'old-api')], { args: ['--wait'] });

  heading('Before');
  await show();

  heading('helm upgrade, with a new Deployment "worker", a renamed webhook configuration and these values');
  console.log(VALUES);
  const { steps } = (load(VALUES) as { chartsweep: { steps: object[] } }).chartsweep;
  const upgrade = await shop.deploy([...current, deployment(undefined, 'worker'), webhook('shop-mutations')], {
    steps,
    args: ['--wait'],
  });
  console.log(reportsIn(upgrade.stdout + upgrade.stderr));

  heading('After');
  await show();
  assert.deepEqual({ ...(await counts('shop')), ...(await counts(SHARED)) }, { api: 1, worker: 1, ollama: 2 });
  assert.equal(await api.get(webhook('mutating-config')), undefined);

  heading('chartsweep history -n shop');
  console.log((await chartsweep(['history', '-n', 'shop'])).stdout);
}

// Its names are fixed, so it never shares a cluster.
delete process.env.CHARTSWEEP_TEST_CLUSTER;
try {
  console.log('Starting a throwaway cluster, and building the image.');
  const stop = await startCluster();
  await withCleanup(demo).finally(stop);
  console.log('The cluster is gone again.');
} catch (error) {
  console.error(error instanceof Error ? error.message : error);
  process.exitCode = 1;
}
