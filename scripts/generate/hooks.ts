// The Jobs under hooks/ are the chart's, with the plan moved to a ConfigMap and nothing left of a Helm release.
import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { dump } from 'js-yaml';
import { projectRoot, run } from '../../test/support/process.ts';
import { programPath } from '../../test/support/program.ts';
import { containerOf, jobSpecOf, jobsOf, render } from '../../test/support/rendering.ts';

const NAME = 'chartsweep';
const RELEASE_LABELS = ['app.kubernetes.io/instance', 'chartsweep/release', 'chartsweep/job'];

async function baseOf(mode: 'job' | 'manual'): Promise<string> {
  const [job] = jobsOf(await render({ mode, steps: [{ unstick: { all: true } }] }));
  const pod = jobSpecOf(job).template.spec;
  if (!job || !pod) throw new Error(`The chart renders no Job in mode ${mode}`);
  job.metadata = { name: NAME, labels: job.metadata.labels };
  pod.serviceAccountName = NAME;
  const container = containerOf(job);
  container.image = 'SET-YOUR-IMAGE';
  container.args = container.args?.filter((arg) => !/^--(event|release|copy|namespace)=/.test(arg));
  container.env = [{ name: 'CHARTSWEEP_PLAN', valueFrom: { configMapKeyRef: { name: NAME, key: 'plan.yaml' } } }];
  const plain = JSON.stringify(job, (key, value) => (RELEASE_LABELS.includes(key) ? undefined : value));
  return `# Written from the chart by "npm run generate".\n${dump(JSON.parse(plain))}`;
}

export async function hookFiles(): Promise<Record<string, string>> {
  const files: Record<string, string> = {
    'hooks/base/job/job.yaml': await baseOf('job'),
    'hooks/base/cronjob/cronjob.yaml': await baseOf('manual'),
  };
  for (const example of readdirSync(join(projectRoot, 'hooks')).filter((name) => !/^base$|\./.test(name))) {
    const plan = join(projectRoot, 'hooks', example, 'plan.yaml');
    const { stdout } = await run(process.execPath, [programPath, 'rbac', plan, '-n', 'default']);
    files[`hooks/${example}/rbac.yaml`] = stdout;
  }
  return files;
}
