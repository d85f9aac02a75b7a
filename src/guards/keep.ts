import type { KubeObject } from '../kube/objects.ts';
import type { Guard } from './guard.ts';

interface Mark {
  key: string;
  value: RegExp;
  scalingOnly?: boolean;
}

const OWN: Mark = { key: 'chartsweep/keep', value: /^true$/i };

const NEIGHBOURS: Mark[] = [
  { key: 'helm.sh/resource-policy', value: /^keep$/i },
  { key: 'argocd.argoproj.io/sync-options', value: /(^|,)\s*(Prune|Delete)=(false|confirm)\s*(,|$)/i },
  { key: 'kustomize.toolkit.fluxcd.io/prune', value: /^disabled$/i },
  { key: 'kustomize.toolkit.fluxcd.io/reconcile', value: /^disabled$/i },
  { key: 'kapp.k14s.io/delete-strategy', value: /^orphan$/i },
  { key: 'downscaler/exclude', value: /^true$/i, scalingOnly: true },
];

/** The first mark, as a label or an annotation, that says to leave an object alone. */
export function keepMarkOn({ metadata }: KubeObject, { ownOnly = false, scaling = false }): string | undefined {
  for (const { key, value, scalingOnly } of ownOnly ? [OWN] : [OWN, ...NEIGHBOURS]) {
    if (scalingOnly && !scaling) continue;
    const written = [metadata.annotations?.[key], metadata.labels?.[key]].find((it) => it && value.test(it.trim()));
    if (written) return `${key}: ${written}`;
  }
  return undefined;
}

export const keep: Guard = ({ object, intent, found }) => {
  if (intent === 'edit') return undefined;
  const mark = keepMarkOn(object, { ownOnly: found?.byName, scaling: intent === 'scale-down' });
  if (!mark) return undefined;
  const next = mark.startsWith(OWN.key) ? 'remove the mark' : 'remove the mark, or list the object in "names"';
  return { outcome: 'kept', reason: 'keep', message: `marked ${mark}; to include it, ${next}` };
};
