// Records what a built program stores, on the development cluster: tsx test/support/record.ts RELEASE PROGRAM [SCENE...]
// Run it for each release that changes a stored format. It replaces no recording.
import { randomBytes } from 'node:crypto';
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { api } from './api.ts';
import { idle } from './app.ts';
import { withCleanup, writeFiles } from './cleanup.ts';
import { installKeda } from './crds.ts';
import { applying, ownType, version } from './definitions.ts';
import { eventually } from './eventually.ts';
import { faultProxy } from './fault-proxy.ts';
import type { FaultHook } from './faults.ts';
import type { KubeObject, Manifest } from './objects.ts';
import { cronJob, daemonSet } from './pausable.ts';
import { projectRoot } from './process.ts';
import { chartsweep, startChartsweep } from './program.ts';
import { RECORDED, RECORDINGS, type Recording } from './recordings.ts';
import { configMap } from './state.ts';
import { webhookConfiguration } from './webhooks.ts';

const [release = '', program, ...only] = process.argv.slice(2);
const { home, other } = RECORDED;

interface Run {
  plan: object;
  args?: string[];
  /** The program is killed when it sends a write to a path that ends so. */
  killedAt?: string;
}

const web = () => idle('web', { ns: home, replicas: 3 });
const configMaps = (...names: string[]) => ({ resources: ['configmaps'], names });
const restore = { restore: { wait: false } };
const before = (plan: object): Run => ({ plan, args: ['--event', 'pre-upgrade'] });
const killedAfter = (plan: object, killedAt: string): Run => ({ plan, args: ['--event', 'post-upgrade'], killedAt });

const SCENES: Record<string, () => Promise<[Manifest[], Run[]]>> = {
  async counts() {
    const { apiVersion, kind } = await installKeda();
    const metadata = { namespace: home, name: 'scaler', annotations: { 'autoscaling.keda.sh/paused-replicas': '2' } };
    const scaler = { apiVersion, kind, metadata, spec: { scaleTargetRef: { name: 'queue' } } };
    const steps = [{ scaleDown: { names: ['web', 'queue'] } }, restore];
    return [[web(), idle('queue', { ns: home, replicas: 5 }), scaler], [before({ steps })]];
  },

  async 'two-holders'() {
    const steps = [{ scaleDown: { namespace: other, names: ['server'] } }, restore];
    const runs = ['shop', 'blog'].map((name) => before({ name, steps }));
    return [[idle('server', { ns: other, replicas: 3 })], runs];
  },

  async 'half-released'() {
    const plan = { name: 'shop', steps: [{ scaleDown: { names: ['web'] } }, restore] };
    return [[web()], [before(plan), killedAfter(plan, '/web/scale')]];
  },

  async 'provisional-marker'() {
    const plan = { name: 'shop', steps: [{ name: 'stop', once: true, scaleDown: { names: ['web'] } }, restore] };
    return [[web()], [before(plan)]];
  },

  async deletions() {
    const objects = [
      configMap(home, 'legacy'),
      configMap(home, 'edited', { labels: { tier: 'old', stale: 'yes' } }),
      ...['orphan', 'wanted'].map((name) => idle(name, { ns: home, replicas: 2, labels: { app: 'shop' } })),
    ];
    const steps = [
      { name: 'legacy', once: true, delete: configMaps('legacy') },
      { setMetadata: { ...configMaps('edited'), labels: { tier: 'new', stale: null } } },
      { prune: { selector: 'app=shop', wanted: ['wanted'] } },
    ];
    return [objects, [{ plan: { steps } }]];
  },

  async 'cluster-scoped'() {
    const configuration = webhookConfiguration('validating', home, { service: { namespace: home, name: 'gone' } });
    const steps = [{ deleteWebhookConfigurations: { names: [home], type: 'validating', settle: '0s' } }];
    return [[configuration], [{ plan: { steps } }]];
  },

  /** Small backups share a slot, and one above 64 KiB is gzipped. */
  async 'four-backups'() {
    const texts = ['first', 'second', 'third', randomBytes(52_000).toString('base64')];
    return [
      texts.map((text, index) => configMap(home, `old-${index}`, {}, { text })),
      texts.map((_, index) => ({ plan: { steps: [{ delete: configMaps(`old-${index}`) }] } })),
    ];
  },

  async unfinished() {
    const steps = ['gone', 'spared'].map((name) => ({ delete: configMaps(name) }));
    return [[configMap(home, 'gone'), configMap(home, 'spared')], [{ plan: { steps }, killedAt: '/spared' }]];
  },

  async 'shared-server'() {
    const users = ['a', 'b'].map((name) => idle(name, { ns: home, labels: { uses: 'server' } }));
    const server = { scaleDown: { namespace: other, names: ['server'], unlessUsedBy: { selector: 'uses=server' } } };
    const runs = ['a', 'b'].map((name) => before({ name, steps: [{ scaleDown: { names: [name] } }, server, restore] }));
    return [[...users, idle('server', { ns: other, replicas: 3 })], runs];
  },

  async fields() {
    const settings = configMap(home, 'settings', {}, { mode: 'on', backup: 'nightly' });
    const set = { '/data/mode': 'off', '/data/backup': null, '/data/reason': 'upgrade' };
    const steps = [
      { scaleDown: { resources: ['cronjobs.batch', 'daemonsets.apps'], names: ['nightly', 'agent'] } },
      { hold: { ...configMaps('settings'), set } },
      restore,
    ];
    return [[cronJob(home, 'nightly'), daemonSet(home, 'agent'), settings], [before({ name: 'shop', steps })]];
  },

  async 'half-released-fields'() {
    const plan = {
      name: 'shop',
      steps: [{ hold: { ...configMaps('settings'), set: { '/data/key': 'off' } } }, restore],
    };
    return [[configMap(home, 'settings')], [before(plan), killedAfter(plan, '/settings')]];
  },

  async 'cluster-scoped-fields'() {
    const rules = [{ apiGroups: [''], resources: ['pods'], verbs: ['get'] }];
    const metadata = { name: home, labels: { tier: 'on' } };
    const role = { apiVersion: 'rbac.authorization.k8s.io/v1', kind: 'ClusterRole', metadata, rules };
    const set = { '/rules': null, '/metadata/labels/tier': 'off' };
    const hold = { resources: ['clusterroles.rbac.authorization.k8s.io'], names: [home], set };
    return [[role], [before({ name: 'shop', steps: [{ hold }, restore] })]];
  },

  async patched() {
    const steps = [{ patch: { ...configMaps('patched'), set: { '/data/key': 'new', '/data/stale': null } } }];
    return [[configMap(home, 'patched', {}, { key: 'old', stale: 'yes' })], [{ plan: { steps } }]];
  },

  /** A digest covers the definition, so its group cannot be replaced and is the release's own. */
  async redefined() {
    const { definition } = ownType('Order', `recorded-${release.replaceAll('.', '-')}.test`);
    const wider = definition({ versions: [version('v1', ['item', 'size'])] });
    return [[definition()], [{ plan: { steps: [applying(wider)] } }]];
  },
};

async function perform({ plan, args = [], killedAt }: Run): Promise<void> {
  const hook: FaultHook = ({ isWrite, path }) => {
    if (!killedAt || !isWrite || !path.endsWith(killedAt)) return 'pass';
    child.kill('SIGKILL');
    return 'reset';
  };
  const { kubeconfig } = await faultProxy({ hook });
  const { child, result } = startChartsweep(['run', '-n', home, ...args], { plan, program, kubeconfig });
  const { code, stdout, stderr } = await result;
  if (code !== (killedAt ? null : 0)) throw new Error(stdout + stderr);
}

async function record(objects: Manifest[], runs: Run[]): Promise<Recording> {
  const read = async () => (await Promise.all(objects.map((it) => api.get(it)))).flatMap((it) => it ?? []);
  const isSettled = ({ apiVersion, metadata, status }: KubeObject) =>
    apiVersion !== 'apps/v1' || status?.observedGeneration === metadata.generation;
  await Promise.all(objects.map((it) => api.create(it)));
  await eventually(async () => (await read()).every(isSettled));
  const first = await read();
  for (const run of runs) await perform(run);
  const labelSelector = 'app.kubernetes.io/managed-by=chartsweep';
  const lists = [home, other].flatMap((namespace) =>
    ['ConfigMap', 'Secret'].map((kind) => api.list('v1', kind, { namespace, labelSelector })),
  );
  const { runs: stored } = (await chartsweep(['history', '-n', home, '-o', 'json'], { program })).report;
  const recording = {
    day: new Date().toISOString().slice(0, 10),
    // A run that was killed before it stored anything has no entry.
    runs: (stored as { run: string }[]).map(({ run }, index) => ({
      plan: JSON.parse(JSON.stringify(runs[index]?.plan, (key, value) => (key === 'files' ? undefined : value))),
      run,
    })),
    before: first,
    after: await read(),
    state: (await Promise.all(lists)).flat(),
  };
  await Promise.all([...objects, ...recording.state].map((it) => api.remove(it)));
  return recording;
}

for (const name of [home, other])
  await api.apply({ apiVersion: 'v1', kind: 'Namespace', metadata: { name } }, { keep: true });
for (const scene of only.length > 0 ? only : Object.keys(SCENES)) {
  const path = join(RECORDINGS, release, `${scene}.json`);
  if (existsSync(join(projectRoot, path))) continue;
  const recording = await withCleanup(async () => record(...(await SCENES[scene]())));
  writeFiles(projectRoot, { [path]: `${JSON.stringify(recording)}\n` });
}
