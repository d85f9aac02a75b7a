// `preview` against kubectl's server-side dry run, on a release that real Helm has installed.
import { dump } from 'js-yaml';
import { idle } from '../support/app.ts';
import { parentChart } from '../support/charts.ts';
import { tempFile } from '../support/cleanup.ts';
import { helm } from '../support/clients.ts';
import { namespace } from '../support/namespaces.ts';
import { account, configMap, named, secret, service } from '../support/oracle/objects.ts';
import { programPath } from '../support/program.ts';
import { kubectl } from './commands.ts';
import { compare, type Figure } from './measure.ts';

export const DRY_APPLY = 'kubectl apply --server-side --dry-run=server';

/** Each app has five objects. An upgrade changes the Deployment of every second app, and so a tenth of all objects. */
function chartOf(objects: number): string {
  const workload = idle('app-INDEX', { container: { env: [{ name: 'BUILD', value: 'build-NUMBER' }] } });
  const app = [workload, ...[service, configMap, secret, account].map((it) => named(it, 'app-INDEX'))]
    .map((object) => `---\n${dump(JSON.parse(JSON.stringify(object)))}`)
    .join('')
    .replaceAll('INDEX', '{{ . }}')
    .replace('NUMBER', '{{ if $.Release.IsUpgrade }}{{ mod . 2 }}{{ else }}0{{ end }}');
  return parentChart({ dependency: false, templates: [`{{ range until ${objects / 5} }}\n${app}{{ end }}`] });
}

export async function forecast(major: 3 | 4, objects: number): Promise<Figure[]> {
  const [ns, chart] = [await namespace(), chartOf(objects)];
  await helm(major)(['install', 'fleet', chart, '-n', ns]);
  const { stdout } = await helm(major)(['template', 'fleet', chart, '-n', ns, '--is-upgrade']);
  const rendered = tempFile('rendered.yaml', stdout);
  const preview = {
    name: 'chartsweep',
    command: [process.execPath, programPath, 'preview', rendered, '--release=fleet', '-n', ns],
    requests: { args: ['--log-level=debug'], line: /"msg":"request"/ },
  };
  // Without force, it would stop at the fields that Helm owns.
  const apply = kubectl(DRY_APPLY, ns, [...DRY_APPLY.split(' ').slice(1), '--force-conflicts', '-f', rendered]);
  return objects > 500 ? compare([preview], 3) : compare([preview, apply], 7);
}
