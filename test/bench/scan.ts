// `scan -A` against the loop that a person would write, on many releases with long histories.
import assert from 'node:assert/strict';
import { createHash } from 'node:crypto';
import { gzipSync } from 'node:zlib';
import { dump } from 'js-yaml';
import pMap from 'p-map';
import { api } from '../support/api.ts';
import { idle } from '../support/app.ts';
import { namespace } from '../support/namespaces.ts';
import type { Manifest } from '../support/objects.ts';
import { chartsweep, programPath } from '../support/program.ts';
import { compare, type Figure } from './measure.ts';

const REVISIONS = 10;
const RELEASES_PER_NAMESPACE = 10;
/** One release in this many has an orphan. */
const ORPHAN_EVERY = 10;
export const LOOP = 'helm get manifest | kubectl get';

const range = (length: number) => Array.from({ length }, (_, index) => index);
const digest = (text: string) => createHash('sha256').update(text).digest('hex');

/** Four components of five objects. As in a real chart, each revision changes every document. */
function objectsOf(release: string, revision: number): Manifest[] {
  return ['api', 'web', 'worker', 'cache'].flatMap((component) => {
    const name = `${release}-${component}`;
    const labels = {
      'app.kubernetes.io/name': component,
      'app.kubernetes.io/instance': release,
      'app.kubernetes.io/managed-by': 'Helm',
      'helm.sh/chart': `app-1.${revision}.0`,
    };
    const core = (kind: string, rest: object) => ({ apiVersion: 'v1', kind, metadata: { name, labels }, ...rest });
    const settings = Object.fromEntries(
      range(5).map((index) => [`KEY_${index}`, digest(`${name}/${revision}/${index}`)]),
    );
    return [
      idle(name, { labels, container: { envFrom: [{ configMapRef: { name } }, { secretRef: { name } }] } }),
      core('Service', { spec: { clusterIP: 'None', selector: { workload: name }, ports: [{ port: 80 }] } }),
      core('ConfigMap', { data: settings }),
      core('Secret', { stringData: { password: digest(name) } }),
      core('ServiceAccount', {}),
    ];
  });
}

/** Written as Helm writes it, with the chart's templates in it, since 2,000 real upgrades would take ten minutes. */
function recordOf(ns: string, name: string, version: number, manifest: string): Manifest {
  const status = version === REVISIONS ? 'deployed' : 'superseded';
  const chart = {
    metadata: { apiVersion: 'v2', name: 'app', version: `1.${version}.0` },
    templates: [{ name: 'templates/app.yaml', data: btoa(manifest) }],
  };
  const json = JSON.stringify({ name, info: { status }, chart, config: {}, manifest, version, namespace: ns });
  return {
    apiVersion: 'v1',
    kind: 'Secret',
    type: 'helm.sh/release.v1',
    metadata: {
      namespace: ns,
      name: `sh.helm.release.v1.${name}.v${version}`,
      labels: { owner: 'helm', name, version: `${version}`, status },
    },
    data: { release: btoa(gzipSync(json).toString('base64')) },
  };
}

async function install(ns: string, name: string, hasOrphan: boolean): Promise<void> {
  const annotations = { 'meta.helm.sh/release-name': name, 'meta.helm.sh/release-namespace': ns };
  for (const object of [...objectsOf(name, REVISIONS), ...(hasOrphan ? [idle(`${name}-old`)] : [])]) {
    await api.create(
      { ...object, metadata: { ...object.metadata, namespace: ns, annotations } },
      { fieldManager: 'helm' },
    );
  }
  for (const version of range(REVISIONS).map((index) => index + 1)) {
    const documents = objectsOf(name, version).map((it) => dump(JSON.parse(JSON.stringify(it))));
    const manifest = documents.map((it) => `---\n# Source: app/templates/app.yaml\n${it}`).join('');
    await api.create(recordOf(ns, name, version, manifest), { fieldManager: 'helm' });
  }
}

/** It looks at the newest revision alone, and finds no orphan, so it does less than the scan. */
const SCRIPT = `set -eo pipefail
for release in "$@"; do
  helm3 get manifest "\${release#*/}" -n "\${release%/*}" | kubectl get -n "\${release%/*}" -f - -o name
done`;

const releases: { ns: string; name: string; hasOrphan: boolean }[] = [];

/** Adds releases until there are `count`. `withLoop` also times the loop, which takes a tenth of a second for each. */
export async function scanReleases(count: number, withLoop: boolean): Promise<Figure[]> {
  const before = releases.length;
  for (let index = before; index < count; index++) {
    const ns = index % RELEASES_PER_NAMESPACE === 0 ? await namespace() : releases[index - 1].ns;
    releases.push({ ns, name: `app${index}`, hasOrphan: index % ORPHAN_EVERY === 0 });
  }
  await pMap(releases.slice(before), ({ ns, name, hasOrphan }) => install(ns, name, hasOrphan), { concurrency: 16 });

  const { report } = await chartsweep(['scan', '-A', '-o', 'json']);
  const found = (report.findings as { namespace: string; name: string }[]).filter((it) =>
    releases.some(({ ns }) => ns === it.namespace),
  );
  const orphans = releases.filter(({ hasOrphan }) => hasOrphan).map(({ name }) => `${name}-old`);
  assert.deepEqual(found.map(({ name }) => name).sort(), orphans.sort());

  const requests = { args: ['--log-level=debug'], line: /"msg":"request"/ };
  const loop = ['bash', '-c', SCRIPT, 'loop', ...releases.map(({ ns, name }) => `${ns}/${name}`)];
  return compare(
    [
      { name: 'chartsweep', command: [process.execPath, programPath, 'scan', '-A'], requests },
      ...(withLoop ? [{ name: LOOP, command: loop, slow: true }] : []),
    ],
    5,
  );
}
