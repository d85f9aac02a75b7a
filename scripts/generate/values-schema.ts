import { DURATION_PATTERN } from '../../src/util/duration.ts';
import { EVENTS } from '../../src/util/events.ts';
import { DNS_LABEL } from '../../src/util/names.ts';
import { isMapping } from '../../src/util/yaml.ts';
import { planSchema, type Schema } from './plan-schema.ts';

const TEMPLATE = '[{][{]';

/** Any string of the plan may be a template, whose result only the program can check. */
function withTemplates(schema: Schema): Schema {
  const { properties, items, additionalProperties, pattern, enum: choices, ...rest } = schema;
  return {
    ...rest,
    ...(pattern ? { pattern: `${pattern}|${TEMPLATE}` } : {}),
    ...(Array.isArray(choices) && { type: 'string', pattern: `^(${choices.join('|')})$|${TEMPLATE}` }),
    ...(properties && {
      properties: Object.fromEntries(Object.entries(properties).map(([key, value]) => [key, withTemplates(value)])),
    }),
    ...(items && { items: withTemplates(items) }),
    additionalProperties: isMapping(additionalProperties) ? withTemplates(additionalProperties) : additionalProperties,
  };
}

const closed = (properties: Record<string, Schema>): Schema => ({
  type: 'object',
  properties,
  additionalProperties: false,
});
const listOf = (items: Schema): Schema => ({ type: 'array', items });
const string = { type: 'string' };
const boolean = { type: 'boolean' };
const object = { type: 'object' };
const duration = { ...string, allOf: [{ pattern: DURATION_PATTERN }, { pattern: '[1-9]' }] };
// null removes a default.
const strings = { type: 'object', additionalProperties: { type: ['string', 'null'] } };

const namespace = { ...string, pattern: DNS_LABEL.source };
const words = { ...listOf(string), minItems: 1 };
const policyRule = {
  ...closed({
    apiGroups: words,
    resources: words,
    // An empty list would allow every name.
    resourceNames: words,
    nonResourceURLs: words,
    verbs: words,
    namespace,
    allNamespaces: boolean,
  }),
  required: ['verbs'],
  oneOf: [{ required: ['apiGroups', 'resources'] }, { required: ['nonResourceURLs'] }],
};

const SETTINGS: Record<string, Schema> = {
  global: { ...object, description: "Helm passes the parent chart's." },
  enabled: { ...boolean, description: 'false renders nothing.' },
  mode: { enum: ['hooks', 'job', 'manual'] },
  image: closed({
    registry: string,
    repository: string,
    tag: { type: ['string', 'integer'] },
    digest: { ...string, pattern: '^(sha256:[0-9a-f]{64})?$' },
    pullPolicy: { enum: ['Always', 'IfNotPresent', 'Never'] },
  }),
  imagePullSecrets: {
    ...listOf({ ...closed({ name: string }), type: ['string', 'object'] }),
    type: ['array', 'string'],
  },
  dryRun: boolean,
  timeout: duration,
  abandonAfter: duration,
  output: { enum: ['text', 'json'] },
  logLevel: { enum: ['trace', 'debug', 'info', 'warn', 'error', 'fatal', 'silent'] },
  hookWeights: closed(
    Object.fromEntries(
      EVENTS.filter((event) => event !== 'rollout' && event !== 'failure').map((event) => [event, { type: 'integer' }]),
    ),
  ),
  hookLogs: { enum: ['auto', 'always', 'never'] },
  skipIdleHooks: boolean,
  keepJobs: boolean,
  // A deployer must see that the Job has ended before it goes.
  ttlSecondsAfterFinished: { type: ['integer', 'null'], minimum: 10 },
  frozenRevision: boolean,
  storageNamespace: { ...string, pattern: `^$|${DNS_LABEL.source}|${TEMPLATE}` },
  storageDriver: { enum: ['', 'secret', 'configmap'] },
  backoffLimit: { type: 'integer', minimum: 0 },
  rbac: closed({
    create: boolean,
    optionalNamespaces: listOf(namespace),
    keda: { enum: ['auto', true, false] },
    extraRules: listOf(policyRule),
  }),
  serviceAccount: closed({ name: string }),
  networkPolicy: closed({ enabled: boolean, egress: listOf(object) }),
  resources: object,
  podSecurityContext: object,
  securityContext: object,
  podLabels: strings,
  podAnnotations: strings,
  commonLabels: strings,
  jobAnnotations: strings,
  nodeSelector: strings,
  tolerations: listOf(object),
  affinity: object,
  priorityClassName: string,
  extraEnv: listOf(object),
  extraVolumes: listOf(object),
  extraVolumeMounts: listOf(object),
};

function withSettings({ $schema, properties, patternProperties }: Schema): Schema {
  const { apiVersion: _, kind: __, ...planFields } = properties ?? {};
  return { $schema, title: 'chartsweep values', ...closed({ ...planFields, ...SETTINGS }), patternProperties };
}

export const valuesSchema = (): Schema => withSettings(withTemplates(planSchema()));

/** For the `values` of chartsweep.jobs, which hold no templates. Only templates read it, so it has no prose. */
export const callSchemaText = (): string =>
  JSON.stringify(withSettings(planSchema()), (key, value) =>
    ['$schema', 'title', 'description'].includes(key) && typeof value === 'string' ? undefined : value,
  );
