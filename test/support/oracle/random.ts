// Seeded edits of ordinary objects. They know nothing of what is valid or immutable: Helm finds that out.
import fc from 'fast-check';
import { api } from '../api.ts';
import { eventually } from '../eventually.ts';
import type { Manifest } from '../objects.ts';
import * as objects from './objects.ts';
import type { OracleRelease } from './release.ts';

const { CONTAINER, POD, SECRET, edited } = objects;

const ORDINARY = [
  ...[objects.deployment, objects.statefulSet, objects.daemonSet, objects.job, objects.cronJob, objects.service],
  ...[objects.configMap, objects.secret, objects.claim, objects.account, objects.role, objects.binding],
  ...[objects.budget, objects.autoscaler, objects.ingress],
];

/** Fields that an edit may add or set, each with its values. */
type Additions = Record<string, unknown[]>;

const FOR_ANY: Additions = {
  'metadata.labels.tier': ['back', 'front', ''],
  'metadata.annotations.note': ['one', 'two'],
  'metadata.annotations[helm.sh/resource-policy]': ['keep'],
  'metadata.creationTimestamp': [null],
};
const FOR_PODS: Additions = {
  [`${CONTAINER}.imagePullPolicy`]: ['IfNotPresent', 'Never'],
  [`${CONTAINER}.readinessProbe`]: [{ tcpSocket: { port: 8080 } }, { exec: { command: ['true'] } }],
  [`${CONTAINER}.resources.requests.memory`]: ['65536Ki', '1Gi', 67108864],
  [`${CONTAINER}.resources.limits.cpu`]: [1, '1000m', 0.5],
  [`${CONTAINER}.env.0`]: [{ name: 'FIRST', valueFrom: { fieldRef: { fieldPath: 'metadata.name' } } }],
  [`${CONTAINER}.ports.0.protocol`]: ['TCP', 'UDP'],
  [`${POD}.volumes.0`]: [{ name: 'scratch', secret: { secretName: 'login' } }, { name: 'scratch' }],
  [`${POD}.tolerations`]: [[{ operator: 'Exists' }], []],
  [`${POD}.securityContext`]: [{}, { runAsUser: 1000 }],
  [`${POD}.serviceAccountName`]: ['runner', ''],
  [`${POD}.hostNetwork`]: [true, false],
  'spec.template.metadata.annotations.checksum': ['one', 'two'],
  'spec.selector.matchLabels.tier': ['back'],
};
const FOR_KIND: Record<string, Additions> = {
  Deployment: {
    ...FOR_PODS,
    'spec.strategy': [{ type: 'Recreate' }, { type: 'RollingUpdate', rollingUpdate: { maxSurge: 1 } }, {}],
  },
  StatefulSet: {
    ...FOR_PODS,
    'spec.podManagementPolicy': ['OrderedReady', 'Parallel'],
    'spec.updateStrategy': [{ type: 'OnDelete' }, { type: 'RollingUpdate', rollingUpdate: { partition: 1 } }],
    'spec.volumeClaimTemplates.0.spec.volumeMode': ['Filesystem', 'Block'],
    'spec.revisionHistoryLimit': [10, 3],
  },
  DaemonSet: { ...FOR_PODS, 'spec.updateStrategy': [{ type: 'OnDelete' }, { rollingUpdate: { maxSurge: 1 } }] },
  Job: { ...FOR_PODS, 'spec.backoffLimit': [6, 1], 'spec.completions': [1, 2], 'spec.parallelism': [1, 2] },
  CronJob: { 'spec.concurrencyPolicy': ['Forbid', 'Allow'], 'spec.timeZone': ['Etc/UTC', 'Nowhere'] },
  Service: {
    'spec.type': ['ClusterIP', 'NodePort', 'ExternalName'],
    'spec.clusterIP': ['None', ''],
    'spec.ports.0.protocol': ['TCP', 'UDP'],
    'spec.sessionAffinity': ['ClientIP', 'None'],
    'spec.externalTrafficPolicy': ['Local'],
  },
  ConfigMap: { immutable: [true, false], 'binaryData.colour': ['eA=='], 'data.shape': ['round', ''] },
  Secret: { immutable: [true], type: ['Opaque', 'kubernetes.io/basic-auth'], 'stringData.password': [SECRET, 'x'] },
  PersistentVolumeClaim: { 'spec.volumeMode': ['Filesystem', 'Block'], 'spec.resources.requests.storage': ['1024Mi'] },
  ServiceAccount: { imagePullSecrets: [[{ name: 'one' }, { name: 'two' }]], secrets: [[{ name: 'one' }]] },
  RoleBinding: { 'roleRef.kind': ['ClusterRole'], 'subjects.1': [{ kind: 'Group', name: 'staff' }] },
  PodDisruptionBudget: { 'spec.maxUnavailable': [1, '50%'] },
};

/** What says which object it is, or keeps it from starting pods, and whatever holds that. */
const isFixed = ({ kind }: Manifest, path: string) =>
  /^(apiVersion|kind|metadata|metadata\.name|spec)$|paused|suspend|nodeSelector/.test(path) ||
  (kind === 'StatefulSet' && path === 'spec.replicas');

function fieldsOf(value: unknown, path = ''): [path: string, value: unknown][] {
  if (typeof value !== 'object' || value === null) return [];
  return Object.entries(value).flatMap(([key, inner]) => {
    const next = key.includes('.') ? `${path}[${key}]` : `${path}${path && '.'}${key}`;
    return [[next, inner], ...fieldsOf(inner, next)];
  });
}

function dice(seed: number) {
  const tape = fc.sample(fc.nat(), { seed, numRuns: 5000, unbiased: true });
  let position = 0;
  const below = (limit: number) => tape[position++ % tape.length] % limit;
  return { below, pick: <T>(choices: T[]) => choices[below(choices.length)] };
}

function editor(seed: number) {
  const { below, pick } = dice(seed);

  function otherValue(value: unknown): unknown {
    if (Array.isArray(value))
      return pick([value.toReversed(), value.toReversed(), value.slice(1), [...value, ...value.slice(-1)]]);
    if (typeof value === 'number') return pick([value + 1, value + 1, value * 2, 0, `${value}`]);
    if (typeof value === 'string') return pick([`${value}x`, `${value}x`, 'other', '', 7]);
    if (typeof value === 'boolean') return !value;
    return pick([{}, { ...(value as object), extra: 'x' }]);
  }

  function editOf(object: Manifest): Record<string, unknown> {
    const additions = Object.entries({ ...FOR_ANY, ...FOR_KIND[object.kind] });
    const fields = fieldsOf(object).filter(([path]) => !isFixed(object, path));
    const choice = fields.length === 0 ? 0 : below(10);
    if (choice < 4) {
      const [path, values] = pick(additions);
      return { [path]: pick(values) };
    }
    const lists = fields.filter(([, value]) => Array.isArray(value));
    const [path, value] = pick(choice === 4 && lists.length > 0 ? lists : fields);
    // The items of a list are dropped by editing the list.
    if (choice < 8 || /\.\d+$/.test(path)) return { [path]: otherValue(value) };
    return { [path]: pick([undefined, undefined, null]) };
  }

  /** An edit may meet a string where an earlier one has taken an object away. It is then left out. */
  function edit(object: Manifest) {
    const fields = editOf(object);
    const text = JSON.stringify(fields, (_, value) => (value === undefined ? '(dropped)' : value));
    try {
      return { object: edited(object, fields), text };
    } catch {
      return { object, text: 'nothing' };
    }
  }
  return { below, pick, edit };
}

/** Installs some ordinary objects, and gives the comparison of one random upgrade after another. */
export async function* randomUpgrades(shop: OracleRelease, seed: number, count: number) {
  const { below, pick, edit } = editor(seed);
  const story: string[] = [`Seed ${seed}`];
  let chart = ORDINARY.filter(({ kind }) => kind === 'Deployment' || below(3) > 0);
  await shop.deploy(chart);

  async function remove(object: Manifest): Promise<void> {
    await api.remove(shop.here(object));
    await eventually(async () => !(await api.get(shop.here(object))));
    story.push(`  deleted ${object.metadata.name}`);
  }

  /** Another manager edits the object, if the server lets it. */
  async function drift(object: Manifest): Promise<void> {
    const { object: wanted, text } = edit(object);
    const patch = () => api.patch(shop.here(object), wanted, { fieldManager: 'kubectl-edit' });
    await patch().then(
      () => story.push(`  patched ${object.metadata.name} to the chart's, with ${text}`),
      (error) => {
        if (!error.status) throw error;
      },
    );
  }

  for (let step = 1; step <= count; step++) {
    story.push(`Upgrade ${step}`);
    if (below(3) === 0) await (below(4) === 0 ? remove : drift)(pick(chart));
    const next = [...chart];
    for (let edits = 1 + below(4); edits > 0; edits--) {
      const index = below(next.length);
      const { name } = next[index].metadata;
      const isRenamed = below(10) === 0;
      const { object, text } = edit(next[index]);
      next[index] = isRenamed ? objects.named(object, `${name}-${step}`) : object;
      story.push(`  ${name}${isRenamed ? ', renamed' : ''}: ${text}`);
    }
    const comparison = await shop.compare({ templates: next }, story.join('\n'));
    yield comparison;
    if (comparison.failures.length === 0) {
      chart = next;
      continue;
    }
    // The next upgrade starts from the last good chart, on whatever this one has left. What blocked it mostly goes.
    story.push('  failed, so its edits are taken back');
    for (const object of comparison.failures.flatMap((it) => it.objects.slice(-1))) {
      if (below(4) > 0) await remove(object);
    }
  }
}
