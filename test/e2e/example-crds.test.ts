// The charts of docs/recipes.md that manage CRDs, installed by Helm 3 and 4.
import { cpSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { brotliCompressSync, constants } from 'node:zlib';
import { expect } from 'vitest';
import { HELM_MAJORS } from '../support/app.ts';
import { writeFiles } from '../support/cleanup.ts';
import { largeSet, ownType, version, yamlOf } from '../support/definitions.ts';
import { exampleChart } from '../support/examples.ts';
import { api, eventually, hasCondition, helm, podTest, unique } from '../support/index.ts';
import { leftovers } from '../support/jobs.ts';
import { previewFirst } from '../support/preview.ts';
import { historyOf } from '../support/state.ts';

const LONG = { timeout: 600_000 };

/** An example whose CRD is in the test's own group, and has a new edition if `spec` is given. */
function chartFor(example, type, spec) {
  const chart = exampleChart(example);
  for (const file of ['crds/orders.yaml', 'templates/_helpers.tpl'].map((it) => join(chart, it)))
    writeFileSync(file, readFileSync(file, 'utf8').replaceAll('shop.example.com', type.group));
  if (spec) writeFiles(chart, { 'crds/orders.yaml': yamlOf(type.definition(spec)) });
  return chart;
}

function releaseIn(major, ns) {
  const name = unique('app');
  const run = (args, allowFailure) => helm(major)([...args, '-n', ns], { allowFailure });
  const deploy = (chart, args = [], allowFailure = false) =>
    run(['upgrade', '--install', name, chart, ...args], allowFailure);
  /** An upgrade with the chart's own values, whose hooks make as many changes as were previewed. */
  async function asPreviewed(changes, chart, allowFailure = false) {
    const compare = await previewFirst(major, name, chart, ns);
    const result = await deploy(chart, ['--reset-values'], allowFailure);
    expect(await compare()).toHaveLength(changes);
    return result;
  }
  return { name, run, deploy, asPreviewed };
}

const withFields = (...fields) => ({ versions: [version('v1', fields)] });
const fieldsOf = async (type) => Object.keys((await type.live()).spec.versions[0].schema.openAPIV3Schema.properties);

for (const major of HELM_MAJORS) {
  podTest(`a top chart's CRDs are upgraded unless that is switched off, under Helm ${major}`, LONG, async ({ ns }) => {
    const [type, app] = [ownType(), releaseIn(major, ns)];
    const off = ['--set', 'crds.upgrade=false'];
    const next = chartFor('upgrade-crds', type, withFields('item', 'size'));
    await app.deploy(chartFor('upgrade-crds', type), off);
    await app.deploy(next, off);
    expect(await fieldsOf(type)).toEqual(['item']);

    await app.asPreviewed(1, next);
    expect([await fieldsOf(type), await leftovers(ns)]).toEqual([['item', 'size'], []]);

    // Helm 4 applies crds/ over what it finds, and would fail on a field that chartsweep still owned.
    await app.run(['uninstall', app.name]);
    await app.deploy(chartFor('upgrade-crds', type, withFields('colour')), off);
  });

  podTest(`a subchart's CRDs are upgraded, and not the umbrella's, under Helm ${major}`, LONG, async ({ ns }) => {
    const [type, other, app] = [ownType(), ownType(), releaseIn(major, ns)];
    const umbrellaWith = (spec) => {
      const umbrella = exampleChart('crds-umbrella');
      cpSync(chartFor('upgrade-crds', type, spec), join(umbrella, 'charts/shop'), { recursive: true });
      writeFiles(umbrella, { 'crds/other.yaml': yamlOf(other.definition(spec)) });
      return umbrella;
    };
    await app.deploy(umbrellaWith(), ['--set', 'shop.crds.upgrade=false']);

    await app.asPreviewed(1, umbrellaWith(withFields('item', 'size')));

    expect([await fieldsOf(type), await fieldsOf(other)]).toEqual([['item', 'size'], ['item']]);
    const labelSelector = 'app.kubernetes.io/name=chartsweep,chartsweep/job';
    expect(await api.list('v1', 'ConfigMap', { namespace: ns, labelSelector })).toEqual([]);
  });

  podTest(`a stored version can be dropped only after its migration, under Helm ${major}`, LONG, async ({ ns }) => {
    const [type, app] = [ownType(), releaseIn(major, ns)];
    await app.deploy(chartFor('storage-version', type, { versions: [version('v1alpha1')] }), ['--no-hooks']);
    const order = { apiVersion: `${type.group}/v1alpha1`, kind: 'Order', metadata: { name: 'first' }, item: 'tea' };
    await eventually(() => api.request('POST', type.path('v1alpha1', ns), order));
    const withoutOld = chartFor('storage-version', type, { versions: [version('v1')] });

    const { code, stdout, stderr } = await app.asPreviewed(1, withoutOld, true);
    expect([code, stdout + stderr]).toEqual([1, expect.stringContaining('and then run migrateStoredVersions')]);

    await app.asPreviewed(2, chartFor('storage-version', type));
    expect((await type.live()).status.storedVersions).toEqual(['v1']);
    await app.deploy(withoutOld);
    expect((await type.live()).spec.versions.map(({ name }) => name)).toEqual(['v1']);
    expect((await eventually(() => api.request('GET', type.path('v1', ns)))).items).toMatchObject([{ item: 'tea' }]);
  });
}

podTest(
  'a compressed set of 4.5 MB is installed by Helm 3 and upgraded by Helm 4, in pods of 256Mi',
  { timeout: 900_000 },
  async ({ ns }) => {
    const group = `${unique('large')}.test`;
    for (const [major, edition] of [
      [3, 'first'],
      [4, 'second'],
    ]) {
      const [chart, definitions] = [exampleChart('packed-crds'), largeSet(group, edition)];
      const text = yamlOf(...definitions);
      expect(text.length).toBeGreaterThan(4_500_000);
      const params = { [constants.BROTLI_PARAM_QUALITY]: 5 };
      writeFiles(chart, { 'files/crds.yaml.br': brotliCompressSync(text, { params }) });

      const settings = ['--timeout=10m', '--set', 'chartsweep.keepJobs=true,chartsweep.timeout=9m'];
      const asPreviewed = edition === 'second' && (await previewFirst(major, 'app', chart, ns));
      await helm(major)(['upgrade', '--install', 'app', chart, '-n', ns, ...settings]);
      if (asPreviewed) expect(await asPreviewed()).toHaveLength(10);

      const [job] = await api.list('batch/v1', 'Job', { namespace: ns });
      expect(job.spec.template.spec.containers[0].resources.limits.memory).toBe('256Mi');
      for (const definition of definitions) {
        const live = await api.get(definition);
        expect(hasCondition(live, 'Established')).toBe(true);
        expect(JSON.stringify(live.spec.versions[1].schema).length).toBe(
          JSON.stringify(definition.spec.versions[1].schema).length,
        );
        expect(live.spec.versions[1].schema.openAPIV3Schema.properties.field0.description).toContain(edition);
      }
    }
    expect((await historyOf(ns)).runs).toEqual(
      expect.arrayContaining([
        expect.objectContaining({ plan: 'app-shop', summary: '10 created' }),
        expect.objectContaining({ plan: 'app-shop', summary: '10 patched', backup: 'stored' }),
      ]),
    );
  },
);

podTest(
  "a rollback applies the target's CRDs, and passes where that would drop a stored version",
  LONG,
  async ({ ns }) => {
    const [type, app] = [ownType(), releaseIn(4, ns)];
    const steps = JSON.stringify([{ applyCRDs: { names: [type.name] }, events: ['pre-rollback'] }]);
    const chart = chartFor('upgrade-crds', type);
    const args = ['--set', 'crds.upgrade=false', '--set-json', `chartsweep.steps=${steps}`];
    await app.deploy(chart, args);
    await app.deploy(chartFor('upgrade-crds', type, withFields('item', 'size')), args);
    await api.patch(type.ref, { spec: withFields('item', 'size') });

    await app.run(['rollback', app.name, '1']);
    expect(await fieldsOf(type)).toEqual(['item']);

    const versions = [version('v1', ['item'], { storage: false }), version('v2')];
    await api.patch(type.ref, { spec: { versions } });
    const { stderr } = await app.run(['rollback', app.name, '2']);
    expect(stderr).toContain('objects may still be stored as v2');
    expect((await type.live()).spec.versions).toEqual(versions);
  },
);
