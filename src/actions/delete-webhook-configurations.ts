import { deletion } from '../change/builders.ts';
import type { Change, Context, Target } from '../change/change.ts';
import { select } from '../change/select.ts';
import { ENDPOINT_SLICES } from '../kube/built-in.ts';
import type { Configuration } from '../kube/objects.ts';
import { hasStatus } from '../kube/status.ts';
import { unlessAdopted } from '../ownership/adoption.ts';
import { findApplication } from '../ownership/deployer.ts';
import { type Claimant, ownershipOf, siblingOf } from '../ownership/index.ts';
import type { Tracker } from '../ownership/trackers.ts';
import { proofByBackends } from '../ownership/webhook.ts';
import type { Permission } from '../rbac/permissions.ts';
import { inProgress } from '../resources/conditions.ts';
import { filterFields, hasFilter, maxDeletesField, type Selection } from '../resources/selection.ts';
import { type Obstacle, obstaclesTo } from '../resources/webhook.ts';
import { parseDuration } from '../util/duration.ts';
import { Refusal } from '../util/errors.ts';
import * as f from '../util/fields.ts';
import { parseObjectName } from '../util/names.ts';
import type { Action } from './action.ts';

const TYPES = ['mutating', 'validating'] as const;
const BACKEND = /^([a-z0-9]([-a-z0-9]*[a-z0-9])?\/[a-z0-9]([-a-z0-9]*[a-z0-9])?|[a-z0-9][-a-z0-9.]*|\[[0-9a-f:]+\])$/;

function parseBackend(text: string): string {
  if (BACKEND.test(text)) return text;
  throw new SyntaxError(
    `${JSON.stringify(text)} is not a backend: write namespace/service, or a host with no scheme or port`,
  );
}

const schema = f.object({
  renamed: f.optional(
    f.map(parseObjectName, (input) => parseObjectName(f.readText(input)), f.OBJECT_NAME_JSON),
    'Old names and their new names. An old one goes once its replacement works.',
  ),
  ...filterFields,
  type: f.optional(f.oneOf(TYPES), 'Only this type. The default is both.'),
  namespace: f.optional(
    f.namespaceName,
    "Configurations that call Services here are yours. The default is the run's namespace.",
  ),
  backend: f.optional(
    f.text(parseBackend, { type: 'string', pattern: BACKEND.source }),
    'Configurations that call this namespace/service or host are yours.',
  ),
  settle: f.optional(f.duration, 'How long after deleting to look for re-created ones. The default is 2s.'),
  ...maxDeletesField,
});

type Spec = f.Infer<typeof schema>;

const resourceOf = (type: string): string => `${type}webhookconfigurations.admissionregistration.k8s.io`;
const resourcesOf = ({ type }: Spec): string[] => (type ? [type] : TYPES).map(resourceOf);

function configurationPermissions(type: string): Permission[] {
  const of = [resourceOf(type)];
  const unless = TYPES.filter((other) => other !== type).map((other) => `type=${other}`);
  return [
    { of, verbs: ['get', 'delete'], names: ['$keys.renamed', '$names'], unless },
    { of, verbs: ['list'], unless: [...unless, 'renamed', 'names'] },
    { of, verbs: ['get'], names: ['$values.renamed'], if: ['renamed'], unless },
  ];
}

/** Here `namespace` is evidence of ownership, not a place to look. */
function selectionOf({ renamed, names, selector, release, all }: Spec): Selection {
  return { names: renamed ? [...Object.keys(renamed), ...(names ?? [])] : names, selector, release, all };
}

function check(spec: Spec): f.Problem[] {
  const selection = selectionOf(spec);
  if (!hasFilter(selection)) return [{ path: [], message: 'selects nothing. Add renamed, names or selector' }];
  return Object.entries(spec.renamed ?? {})
    .filter(([, replacement]) => selection.names?.includes(replacement))
    .map(([old, name]) => ({ path: ['renamed', old], message: `its replacement "${name}" would be deleted too` }));
}

async function decideOne(spec: Spec, context: Context, target: Target, application?: Tracker): Promise<Change> {
  const { reader } = context;
  const name = new Map(Object.entries(spec.renamed ?? {})).get(target.object.metadata.name);
  const replacement = name ? await reader.get<Configuration>({ type: target.type, name }) : undefined;
  const release = context.release ?? spec.release;
  const claimant: Claimant = {
    release: release ? { name: release, namespace: context.namespace } : undefined,
    siblings: replacement && [siblingOf({ type: target.type, object: replacement })],
    basis: 'backends',
    application,
  };
  const backends = {
    namespace: spec.namespace ?? context.namespace,
    backend: spec.backend,
    replacement,
    singledOut: hasFilter({ ...selectionOf(spec), all: false }),
  };
  const proof = await proofByBackends(reader, target.object, backends, claimant);
  const ownership = ownershipOf(target, { ...claimant, proof });
  if (!name) return { ...deletion(target, 'selected', 'matches the selection'), ownership };
  const [obstacle] = await obstaclesTo(reader, replacement, { handshake: true }).catch((error: unknown): Obstacle[] => {
    if (!hasStatus(error, 403)) throw error;
    const advice = 'Name the Service in "backend", so that the permission is derived.';
    // What will be kept anyway is no reason to refuse the run.
    if (ownership.whose !== 'ours') return [{ why: `cannot be checked. ${advice}` }];
    throw new Refusal('forbidden', error.message, { hint: advice, cause: error });
  });
  const wayOut = obstacle?.unproven ? '. If you know that it works, put the old name in "names" instead' : '';
  const blockedBy = obstacle && {
    reason: 'replacement-not-ready' as const,
    ...inProgress(`it stays, since its replacement ${name} ${obstacle.why}${wayOut}`),
  };
  return { ...deletion(target, 'renamed', `replaced by ${name}`), ownership, blockedBy };
}

export const deleteWebhookConfigurations: Action<Spec> = {
  description: 'Delete legacy admission webhook configurations that are provably yours.',
  schema,
  check,
  defaultEvents: { events: ['post-install', 'post-upgrade'], if: ['renamed'], unless: ['names'] },
  tidies: { unless: [] },
  // The configuration may be the very thing that blocks the backup's Secret.
  backups: 'best-effort',
  limits: ({ maxDeletes }) => ({ maxDeletes }),

  permissions: [
    ...TYPES.flatMap(configurationPermissions),
    { of: [ENDPOINT_SLICES], verbs: ['list'], if: ['renamed'] },
    { of: [ENDPOINT_SLICES], verbs: ['list'], if: ['renamed'], in: 'backend' },
    { of: ['services'], verbs: ['get'] },
    { of: ['services'], verbs: ['get'], if: ['renamed'], in: 'backend' },
  ],

  async decide(spec, context) {
    const search = { resources: resourcesOf(spec), selection: selectionOf(spec), pick: (target: Target) => target };
    const { picked, absent } = await select(context, search);
    const application = picked.length > 0 ? await findApplication(context, context.release) : undefined;
    const changes = await Promise.all(picked.map((target) => decideOne(spec, context, target, application)));
    return {
      changes: await unlessAdopted(context.reader, changes),
      findings: absent,
      settleMs: parseDuration(spec.settle ?? '2s'),
    };
  },
};
