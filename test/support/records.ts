// Helm's records, for a release whose hooks are run without pods.
import { gunzipSync, gzipSync } from 'node:zlib';
import { dump, loadAll } from 'js-yaml';
import { api } from './api.ts';
import { faultProxy } from './fault-proxy.ts';
import { chartsweep } from './program.ts';
import { containerOf, grantsOf, jobsOf, planOf, type Rendered } from './rendering.ts';

interface Release {
  run(args: string[]): Promise<{ stdout: string }>;
}

export const recordRef = (namespace: string, revision: number, kind = 'Secret') => ({
  apiVersion: 'v1',
  kind,
  namespace,
  name: `sh.helm.release.v1.shop.v${revision}`,
});

export const setStatus = (ref: ReturnType<typeof recordRef>, status: string) =>
  api.patch(ref, { metadata: { labels: { status } } });

/** Copies a Secret's record to another revision. */
export async function copyRecord(namespace: string, from: number, to: number, status: string) {
  const { metadata, data, ...rest } = await api.get(recordRef(namespace, from));
  const content = JSON.parse(gunzipSync(Buffer.from(atob(data.release), 'base64')).toString());
  const release = gzipSync(JSON.stringify({ ...content, version: to, info: { ...content.info, status } }));
  const labels = { ...metadata.labels, status, version: `${to}` };
  const { name } = recordRef(namespace, to);
  return api.create({
    ...rest,
    metadata: { namespace, name, labels },
    data: { release: btoa(release.toString('base64')) },
  });
}

/** Runs the Job that the newest revision has stored for an event. It can read only the records that its roles name. */
export async function runStoredJob(shop: Release, event: string) {
  const parts = await Promise.all(['hooks', 'manifest'].map((part) => shop.run(['get', part, 'shop'])));
  const objects = parts.flatMap(({ stdout }) => loadAll(stdout)).filter(Boolean) as Rendered[];
  const job = jobsOf(objects).find((it) => containerOf(it).args?.includes(`--event=${event}`));
  if (!job) throw new Error(`No Job has the event ${event}:\n${dump(jobsOf(objects).map((it) => it.metadata.name))}`);
  const account = job.spec?.template.spec?.serviceAccountName;
  const grants = grantsOf(objects.filter(({ metadata }) => metadata.name === account));
  const { kubeconfig } = await faultProxy({
    hook({ path }) {
      const [, resource, name] = /\/(secrets|configmaps)(?:\/(sh\.helm\..*))?$/.exec(path) ?? [];
      const verb = name ? 'get' : 'list';
      const isGranted = grants.some((it) => it.resource === resource && it.verb === verb && (it.name ?? name) === name);
      return !resource || isGranted ? 'pass' : { status: 403 };
    },
  });
  // The cluster has no Job to look at.
  const args = (containerOf(job).args ?? []).filter((it) => !/^--(job|output)\b/.test(it));
  return chartsweep([...args, '--output=json'], { plan: JSON.parse(planOf(job)), kubeconfig });
}
