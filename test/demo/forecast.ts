// An upgrade that Helm cannot do: `preview` says so first, and `recreate` takes the release through it.
import assert from 'node:assert/strict';
import { api } from '../support/api.ts';
import { parentChart } from '../support/charts.ts';
import { helm } from '../support/clients.ts';
import type { Manifest } from '../support/objects.ts';
import { edited } from '../support/oracle/objects.ts';
import { chartsweep } from '../support/program.ts';
import { heading, reportsIn } from './output.ts';

const NEW_SELECTOR = { 'spec.selector.matchLabels.tier': 'back', 'spec.template.metadata.labels.tier': 'back' };

/** `deployed` is what the release "shop" has, with a Deployment "api". `localReports` grows if hooks run locally. */
export async function showForecast(ns: string, deployed: Manifest[], localReports?: string[]): Promise<void> {
  const isApi = ({ kind, metadata }: Manifest) => kind === 'Deployment' && metadata.name === 'api';
  const templates = deployed.map((it) => (isApi(it) ? edited(it, NEW_SELECTOR) : it));

  async function preview(chart: string, expected: number): Promise<void> {
    const { stdout: input } = await helm(4)(['template', 'shop', chart, '-n', ns, '--is-upgrade']);
    const { code, stdout, stderr } = await chartsweep(['preview', '-', '--release', 'shop', '-n', ns], {
      input,
      plain: true,
    });
    console.log(stdout.trimEnd());
    assert.equal(code, expected, stderr);
  }

  heading('The next version changes the selector of "api". helm template | chartsweep preview -');
  await preview(parentChart({ templates, dependency: false }), 3);

  heading('The same, with the step "recreate: {}" in the chart');
  const chart = parentChart({ templates, values: { chartsweep: { steps: [{ recreate: {} }] } } });
  await preview(chart, 0);

  heading('helm upgrade');
  const earlier = localReports?.length;
  const { stdout, stderr } = await helm(4)(['upgrade', 'shop', chart, '-n', ns, '--wait']);
  const reports = localReports?.slice(earlier) ?? reportsIn(stdout + stderr);
  assert.equal(reports.length, 2, stderr);
  console.log(reports.join('\n\n'));
  const { spec, status } = await api.get({ apiVersion: 'apps/v1', kind: 'Deployment', namespace: ns, name: 'api' });
  assert.deepEqual([spec.selector.matchLabels.tier, status.availableReplicas], ['back', 1]);
}
