import { gzipSync } from 'node:zlib';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import type { Transport } from '../../src/kube/http.ts';
import { modelServer, runOver } from '../support/model-server.ts';

const NAMES = ['a', 'b', 'c', 'd', 'e', 'f'];

/** What Helm did, oldest first. A trimmed revision's record is gone, unless it is the deployed or the newest one. */
const history = fc.record({
  revisions: fc.array(
    fc.record({ wants: fc.subarray(NAMES), failed: fc.boolean(), trimmed: fc.boolean(), spelling: fc.nat(2) }),
    { minLength: 1, maxLength: 6 },
  ),
  /** The newest revision is still under way, before or after its manifest is applied. */
  underWay: fc.constantFrom(undefined, 'pre-upgrade' as const, 'post-upgrade' as const),
});

const OBJECTIONS = {
  copied: { manager: 'operator' },
  otherRelease: { annotations: { 'meta.helm.sh/release-name': 'other' } },
  otherNamespace: { annotations: { 'meta.helm.sh/release-namespace': 'other' } },
  labelOnly: { annotations: { 'meta.helm.sh/release-name': undefined } },
  controlled: { ownerReferences: [{ kind: 'Thing', name: 'x', uid: 'x', controller: true }] },
  owned: { ownerReferences: [{ kind: 'Thing', name: 'x', uid: 'x', controller: false }] },
  hook: { annotations: { 'helm.sh/hook': 'pre-install' } },
  ourMark: { annotations: { 'chartsweep/keep': 'true' } },
  helmMark: { annotations: { 'helm.sh/resource-policy': 'keep' } },
  argoMark: { annotations: { 'argocd.argoproj.io/sync-options': 'Prune=false' } },
  fluxMark: { annotations: { 'kustomize.toolkit.fluxcd.io/prune': 'DISABLED' } },
} as const;

const objections = fc.array(fc.constantFrom(...(Object.keys(OBJECTIONS) as (keyof typeof OBJECTIONS)[])), {
  maxLength: 2,
});
const cluster = fc.tuple(...NAMES.map(() => fc.option(fc.oneof(fc.constant([]), objections), { nil: undefined })));

/** Who prunes: a person who may list records, or a hook of some revision that reads them by name. */
const caller = fc.record({ hookOf: fc.option(fc.nat(1), { nil: undefined }), mayList: fc.boolean() });

function manifestOf(names: string[], spelling: number): string {
  const objects = names.map((name) => ({
    kind: 'Deployment',
    metadata: { name, namespace: spelling === 1 ? 'ns' : undefined },
  }));
  const documents = spelling === 2 ? [{ kind: 'List', items: objects }] : objects;
  return [{ kind: 'Service', metadata: { name: 'a' } }, ...documents]
    .map((it) => `---\n${JSON.stringify(it)}\n`)
    .join('');
}

const timeOf = (revision: number, seconds = 0) => new Date(Date.UTC(2026, 0, 1, revision, 0, seconds)).toISOString();

test('prune never picks an object that is wanted, foreign, controlled or marked, and misses no orphan', async () => {
  const seen = { deleted: 0, kept: 0, refused: 0 };
  const property = fc.asyncProperty(
    history,
    cluster,
    caller,
    async ({ revisions, underWay }, objects, { hookOf, mayList }) => {
      const model = modelServer();
      const newest = revisions.length;
      const deployed =
        revisions.findLastIndex(({ failed }, index) => !failed && !(underWay && index + 1 === newest)) + 1;
      for (const [index, { wants, failed, trimmed, spelling }] of revisions.entries()) {
        const revision = index + 1;
        if (trimmed && revision !== deployed && revision !== newest) continue;
        const ended = revision === deployed ? 'deployed' : failed ? 'failed' : 'superseded';
        const labels = {
          owner: 'helm',
          name: 'shop',
          version: `${revision}`,
          status: underWay && revision === newest ? 'pending-upgrade' : ended,
        };
        const release = btoa(
          gzipSync(JSON.stringify({ name: 'shop', manifest: manifestOf(wants, spelling) })).toString('base64'),
        );
        model.put('secrets', {
          metadata: {
            namespace: 'ns',
            name: `sh.helm.release.v1.shop.v${revision}`,
            labels,
            creationTimestamp: timeOf(revision),
          },
          data: { release },
        });
      }
      for (const [index, name] of NAMES.entries()) {
        const traits = objects[index]?.map(
          (key) => OBJECTIONS[key] as { manager?: string; annotations?: object; ownerReferences?: object[] },
        );
        if (!traits) continue;
        const marks = { 'meta.helm.sh/release-name': 'shop', 'meta.helm.sh/release-namespace': 'ns' };
        const fieldsV1 = { 'f:metadata': { 'f:annotations': { 'f:meta.helm.sh/release-name': {} } } };
        model.put('deployments', {
          metadata: {
            namespace: 'ns',
            name,
            creationTimestamp: timeOf(revisions.findLastIndex(({ wants }) => wants.includes(name)) + 1, 5),
            labels: { 'app.kubernetes.io/instance': 'shop' },
            annotations: Object.assign(marks, ...traits.map((trait) => trait.annotations)),
            ownerReferences: traits.flatMap((trait) => trait.ownerReferences ?? []),
            managedFields: [{ manager: traits.find((trait) => trait.manager)?.manager ?? 'helm', fieldsV1 }],
          },
        });
      }
      const revision = hookOf === undefined ? undefined : hookOf === 0 ? newest : Math.max(1, deployed);
      const event = revision === undefined ? undefined : (underWay ?? 'post-upgrade');
      const transport: Transport = async (request) =>
        revision && !mayList && /\/secrets\?|\/configmaps\?labelSelector/.test(request.path)
          ? { status: 403, headers: {}, body: '' }
          : model.handle(request);

      const report = await runOver(
        transport,
        { steps: [{ prune: {}, events: ['pre-upgrade', 'post-upgrade'] }] },
        { namespace: 'ns', release: 'shop', revision, event },
      );

      const applied = newest === deployed || (underWay === 'post-upgrade' && revision === newest);
      const wanted = [...(revisions.at(-1)?.wants ?? []), ...((applied ? [] : revisions[deployed - 1]?.wants) ?? [])];
      const orphans = NAMES.filter((name, index) => objects[index]?.length === 0 && !wanted.includes(name));
      const deleted = NAMES.filter((name, index) => objects[index] && !model.objects.has(`deployments/${name}`));
      expect(orphans).toEqual(expect.arrayContaining(deleted));
      // A hook whose own record is gone refuses, as does one that cannot prove which revision is the newest.
      const hasRecord = model.objects.has(`secrets/sh.helm.release.v1.shop.v${revision}`);
      if (revision === undefined || (mayList && hasRecord) || (underWay && revision === newest))
        expect(deleted).toEqual(orphans);
      seen.deleted += deleted.length;
      seen.kept += report.steps[0]?.objects.filter(({ outcome }) => outcome === 'kept').length ?? 0;
      seen.refused += Number(report.status === 'refused');
    },
  );

  await fc.assert(property, { seed: 20261225, numRuns: 1500 });
  for (const count of Object.values(seen)) expect(count).toBeGreaterThan(20);
});
