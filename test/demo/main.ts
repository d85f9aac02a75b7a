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
import { checkPrerequisites } from '../support/cluster/prerequisites.ts';
import { chartsweep } from '../support/program.ts';
import { configMap, historyOf } from '../support/state.ts';
import { watchersGone } from '../support/watcher.ts';
import { setEndpoint, webhookConfiguration } from '../support/webhooks.ts';
import { deployment } from '../support/workloads.ts';
import { showForecast } from './forecast.ts';
import { heading, reportsIn } from './output.ts';
import { standInForNode } from './without-node.ts';

const VALUES = readFileSync(new URL('values.yaml', import.meta.url), 'utf8');
const SHARED = 'ollama-shared';

/** The API server rejects its name, so the upgrade ends between chartsweep's two hooks. */
const FAILING_MIGRATION = configMap(undefined, 'Not_Valid', { annotations: { 'helm.sh/hook': 'pre-upgrade' } });

const webhook = (name: string) =>
  webhookConfiguration('mutating', name, { service: { namespace: 'shop', name: 'api' } });
const service = {
  apiVersion: 'v1',
  kind: 'Service',
  metadata: { name: 'api' },
  spec: { selector: { workload: 'api' }, ports: [{ name: 'https', port: 443 }] },
};

async function show(): Promise<void> {
  const columns =
    'custom-columns=KIND:.kind,NAMESPACE:.metadata.namespace,NAME:.metadata.name,READY:.status.readyReplicas';
  process.stdout.write(
    (await kubectl(['get', 'deployments,mutatingwebhookconfigurations', '-A', '-o', columns])).stdout,
  );
}

async function demo(): Promise<void> {
  const localReports = cluster.hasPods ? undefined : standInForNode(['shop', SHARED]);
  if (localReports) {
    console.log(`No pods run here, since ${whyNoPods()}. The control plane and Helm are real.`);
    console.log(
      "Each hook's program runs as a local process under its own account, and other pods are only marked ready.",
    );
  }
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
  // Kubernetes gives a Service no endpoint for a pod that is on no node.
  if (localReports) await setEndpoint('shop', 'api', true);
  console.log('Registering "mutating-config", as the old version of shop did when it started.');
  await api.create(webhook('mutating-config'));
  console.log(
    'Failing an upgrade that adds the Deployment "old-api", then upgrading without it. Helm will never remove it.',
  );
  await shop.fail([...current, deployment(undefined, 'old-api')], { args: ['--wait'] });
  await shop.deploy(current);

  heading('Before');
  await show();

  heading('chartsweep scan -A');
  const { stdout: findings } = await chartsweep(['scan', '-A'], { plain: true });
  console.log(findings);
  assert.match(findings, /old-api/);

  heading('helm upgrade, with a new Deployment "worker", a renamed webhook configuration and these values');
  console.log(VALUES);
  const { steps } = (load(VALUES) as { chartsweep: { steps: object[] } }).chartsweep;
  const next = [...current, deployment(undefined, 'worker'), webhook('shop-mutations')];
  const upgrade = await shop.deploy(next, { steps, args: ['--wait'] });
  const reports = localReports ?? reportsIn(upgrade.stdout + upgrade.stderr);
  assert.equal(reports.length, 2, upgrade.stderr);
  console.log(reports.join('\n\n'));

  heading('After');
  await show();
  assert.deepEqual({ ...(await counts('shop')), ...(await counts(SHARED)) }, { api: 1, worker: 1, ollama: 2 });
  assert.equal(await api.get(webhook('mutating-config')), undefined);

  heading('An upgrade that fails after ollama has been stopped');
  const failed = await shop.deploy([...next, FAILING_MIGRATION], { steps, allowFailure: true });
  assert.match(failed.stderr, /Not_Valid/);
  console.log(
    `Helm reports the release as ${await shop.status()}. The watcher that the first hook left behind takes over.\n`,
  );
  await watchersGone('shop');
  const { runs } = await historyOf('shop');
  assert.equal(runs.at(-1)?.event, 'failure');
  console.log((await chartsweep(['history', runs.at(-1).run, '-n', 'shop'], { plain: true })).stdout);
  assert.deepEqual(await counts(SHARED), { ollama: 2 });

  await showForecast('shop', next, localReports);

  heading('chartsweep history -n shop');
  console.log((await chartsweep(['history', '-n', 'shop'], { plain: true })).stdout);
}

// Its names are fixed, so it never shares a cluster.
delete process.env.CHARTSWEEP_TEST_CLUSTER;
try {
  await checkPrerequisites();
  console.log('Starting a throwaway cluster.');
  const stop = await startCluster();
  await withCleanup(demo).finally(stop);
  console.log('The cluster is gone again.');
} catch (error) {
  console.error(error instanceof Error ? error.message : error);
  process.exitCode = 1;
}
