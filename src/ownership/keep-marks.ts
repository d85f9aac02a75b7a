import type { KubeObject } from '../kube/objects.ts';

/** A label or annotation that protects an object. */
interface Mark {
  key: string;
  value: RegExp;
}

export const OWN_MARK: Mark = { key: 'chartsweep/keep', value: /^true$/i };

/** How other deployers are told not to delete an object. */
const NEIGHBOURS: Mark[] = [
  { key: 'helm.sh/resource-policy', value: /^keep$/i },
  { key: 'argocd.argoproj.io/sync-options', value: /(^|,)\s*(Prune|Delete)=(false|confirm)\s*(,|$)/i },
  { key: 'kustomize.toolkit.fluxcd.io/prune', value: /^disabled$/i },
  { key: 'kustomize.toolkit.fluxcd.io/reconcile', value: /^disabled$/i },
  { key: 'kustomize.toolkit.fluxcd.io/ssa', value: /^ignore$/i },
  { key: 'werf.io/resource-policy', value: /(^|,)\s*(keep|skip-delete)\s*(,|$)/i },
  { key: 'werf.io/ownership', value: /^anyone$/i },
  { key: 'cli-utils.sigs.k8s.io/on-remove', value: /^keep$/i },
  { key: 'client.lifecycle.config.k8s.io/deletion', value: /^detach$/i },
  { key: 'action.timoni.sh/prune', value: /^disabled$/i },
  { key: 'kapp.k14s.io/delete-strategy', value: /^orphan$/i },
];

/** The other marks say not to delete an object, which stopping it does not do. */
const NO_SCALING: Mark[] = [{ key: 'downscaler/exclude', value: /^true$/i }];

const MARKS = [OWN_MARK, ...NEIGHBOURS, ...NO_SCALING];

/** The first mark, as a label or an annotation, that says to leave an object alone. */
export function keepMarkOn({ metadata }: KubeObject, { ownOnly = false, scaling = false }): string | undefined {
  for (const { key, value } of ownOnly ? [OWN_MARK] : [OWN_MARK, ...(scaling ? NO_SCALING : NEIGHBOURS)]) {
    const annotation = metadata.annotations?.[key];
    const written = annotation && value.test(annotation.trim()) ? annotation : metadata.labels?.[key];
    if (written && value.test(written.trim())) return `${key}: ${written}`;
  }
  return undefined;
}

const DEPLOYERS_KEYS =
  /^((meta\.)?helm\.sh|argocd\.argoproj\.io|\w+\.toolkit\.fluxcd\.io)\/|^app\.kubernetes\.io\/(name|managed-by|instance)$/;

/** Whether a label or an annotation is a keep mark, or says who deploys an object. A change need not carry any other. */
export const isMarkKey = (key: string): boolean => DEPLOYERS_KEYS.test(key) || MARKS.some((mark) => mark.key === key);

const HOOK_KEYS = /^(helm\.sh|argocd\.argoproj\.io)\/hook$|^app\.kubernetes\.io\/(name|managed-by)$/;

/** Whether a guard keeps an object for this label or annotation. */
export const isProtectingKey = (key: string): boolean => HOOK_KEYS.test(key) || MARKS.some((mark) => mark.key === key);

/** The job's own pods, Jobs, RBAC and stored state. */
export function isChartsweep({ metadata: { labels = {} } }: KubeObject): boolean {
  return labels['app.kubernetes.io/name'] === 'chartsweep' || labels['app.kubernetes.io/managed-by'] === 'chartsweep';
}
