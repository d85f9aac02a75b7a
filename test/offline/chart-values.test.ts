// Values that a parent chart sets: its switch, its global image settings, its volumes, and templates in them.
import { describe, expect, test } from 'vitest';
import { helm, parentChart } from '../support/index.ts';
import { containerOf, jobSpecOf, jobsOf, parseManifests, planOf, type Rendered, render } from '../support/rendering.ts';

const on = (event: string, more = {}) => ({
  wait: { resources: ['pods'], all: true, for: 'absent' },
  events: [event],
  ...more,
});
const steps = [on('pre-upgrade')];
const podOf = (job?: Rendered) => jobSpecOf(job).template.spec;

test.concurrent.for([3, 4] as const)(
  'under Helm %i, enabled=false renders nothing, with no condition',
  async (major) => {
    const chart = parentChart({ values: { chartsweep: { steps } } });
    const rendered = async (...args: string[]) =>
      parseManifests((await helm(major)(['template', chart, ...args])).stdout);
    expect(await rendered()).toHaveLength(4);
    expect(await rendered('--set', 'chartsweep.enabled=false')).toEqual([]);
  },
);

describe.concurrent("a parent's global image settings", () => {
  test.for<[object, string[]]>([
    [{ imagePullSecrets: 'a' }, ['a', 'own']],
    [{ imagePullSecrets: 'a, b' }, ['a', 'b', 'own']],
    [{ imagePullSecrets: '' }, ['own']],
    [{ imagePullSecrets: { name: 'a' } }, ['a', 'own']],
    [{ imagePullSecrets: [{ name: '' }, null, 'own', '{{ .Release.Name }}-pull'] }, ['own', 'app-pull']],
    [{ image: { pullSecrets: ['a'] } }, ['a', 'own']],
    [{ image: 'shop:1' }, ['own']],
  ])('%j gives the pull secrets %j', async ([global, names]) => {
    const [job] = jobsOf(await render({ steps, global, imagePullSecrets: 'own' }));
    expect(podOf(job)?.imagePullSecrets).toEqual(names.map((name) => ({ name })));
  });

  test.for<[object, string]>([
    [{ image: { registry: 'mirror.test' } }, 'mirror.test'],
    [{ image: { registry: 'mirror.test' }, imageRegistry: 'first.test' }, 'first.test'],
    [{ image: { registry: '' }, imageRegistry: null }, 'own.test'],
  ])('%j gives the registry %s', async ([global, registry]) => {
    const [job] = jobsOf(await render({ steps, global, image: { repository: 'own.test/chartsweep', tag: 'a' } }));
    expect(containerOf(job).image).toBe(`${registry}/chartsweep:a`);
  });
});

describe.concurrent('volumes and variables', () => {
  const name = '{{ .Release.Name }}-kubeconfig';
  const values = {
    extraVolumes: [
      { name: 'far', secret: { secretName: name } },
      { name: 'ca', configMap: { name: 'ca' } },
      { name: 'both', projected: { sources: [{ secret: { name } }, { configMap: { name, optional: false } }] } },
      { name: 'disk', persistentVolumeClaim: { claimName: name } },
    ],
    extraVolumeMounts: ['far', 'ca', 'both', 'disk'].map((volume) => ({ name: volume, mountPath: `/${volume}` })),
    extraEnv: [
      { name: 'NODE_EXTRA_CA_CERTS', value: '/ca/ca.crt' },
      { name: 'FORMAT', value: '{{ .Level }}' },
      { name: 'TOKEN', valueFrom: { secretKeyRef: { name, key: 'token' } } },
    ],
  };
  const jobFor = async (step: object) => jobsOf(await render({ ...values, steps: [step] }))[0];
  const secret = { secretName: 'app-kubeconfig' };
  const sources = [
    { secret: { name: 'app-kubeconfig', optional: true } },
    { configMap: { name: 'app-kubeconfig', optional: false } },
  ];

  test('names are templated, and a Job waits for the volumes that it uses', async () => {
    const job = await jobFor(on('post-install', { kubeconfig: '/far/config' }));
    expect(podOf(job)?.volumes).toEqual([
      { name: 'far', secret },
      { name: 'ca', configMap: { name: 'ca' } },
      { name: 'both', projected: { sources } },
      { name: 'disk', persistentVolumeClaim: { claimName: 'app-kubeconfig' } },
    ]);
    expect(containerOf(job).env?.slice(2, -1)).toEqual([
      { name: 'FORMAT', value: '{{ .Level }}' },
      { name: 'TOKEN', valueFrom: { secretKeyRef: { name: 'app-kubeconfig', key: 'token' } } },
    ]);
  });

  test('it does not wait for one that it does not use', async () => {
    const job = await jobFor(on('pre-install', { kubeconfig: '/farther/config' }));
    expect(podOf(job)?.volumes?.[0]).toEqual({ name: 'far', secret: { ...secret, optional: true } });
  });

  test('after an uninstall it waits for nothing', async () => {
    const job = await jobFor(on('post-delete'));
    expect(podOf(job)?.volumes).toEqual([
      { name: 'far', secret: { ...secret, optional: true } },
      { name: 'ca', configMap: { name: 'ca', optional: true } },
      { name: 'both', projected: { sources } },
    ]);
    expect(containerOf(job).volumeMounts?.map((mount) => mount.name)).toEqual(['far', 'ca', 'both']);
    expect(containerOf(job).env?.at(-2)?.valueFrom?.secretKeyRef?.optional).toBe(true);
  });

  test("an account's name and a priority class are templated, and annotations are not", async () => {
    const podAnnotations = { 'vault.hashicorp.com/agent-inject-template-a': '{{ with secret "a" }}{{ end }}' };
    const objects = await render({ steps, serviceAccount: { name }, priorityClassName: name, podAnnotations });
    expect(objects.find(({ subjects }) => subjects)?.subjects).toMatchObject([{ name: 'app-kubeconfig' }]);
    expect(jobSpecOf(jobsOf(objects)[0]).template).toMatchObject({
      metadata: { annotations: podAnnotations },
      spec: { serviceAccountName: 'app-kubeconfig', priorityClassName: 'app-kubeconfig' },
    });
  });
});

describe.concurrent('a template in a step', () => {
  const helpers = `{{ define "shop.fullname" }}{{ .Release.Name }}-{{ .Chart.Name }}{{ end }}
{{ define "shop.release" }}{{ .Release.Name }}{{ end }}`;
  function templated(text: string, major: 3 | 4) {
    const global = {
      tier: 'db',
      Chart: 'c',
      parts: ['a', 'b'],
      nested: '{{ .Release.Name }}',
      chart: '{{ .Chart.Name }}',
    };
    const step = { setMetadata: { resources: ['pods'], all: true, annotations: { text } }, events: ['pre-upgrade'] };
    const values = { suffix: '-1', global, chartsweep: { steps: [step] } };
    const chart = parentChart({ name: 'shop', templates: { '_helpers.tpl': helpers }, values });
    return helm(major)(['template', 'app', chart], { allowFailure: true });
  }

  test.for([
    '{{ include "shop.fullname" . }}-api',
    '{{- template "shop.fullname" $ -}}',
    '{{ include "shop.release" (dict "context" $) }}',
    '{{.Chart.Name}}',
    'app=db{{ .Values.suffix }}',
    'db{{ $.Values.globalSuffix | default "" }}',
    'db{{ index .Values "suffix" }}',
    'db{{ if eq "}}" .Values.suffix }}-1{{ end }}',
    'db{{ .Files.Get "suffix" }}',
    '{{ .Template.Name }}',
  ])('%s fails, and says what it can see', async (text) => {
    const stderr = expect.stringMatching(/steps\[0\]\.setMetadata.* uses .* sees only \.Release/);
    expect(await templated(text, 4)).toMatchObject({ code: 1, stderr });
  });

  test("the dependency's own chart cannot be reached through a global either", async () => {
    expect(await templated('{{ tpl .Values.global.chart . }}', 3)).toMatchObject({ code: 1 });
  });

  test.for([3, 4] as const)('under Helm %i it may use the release and the globals in any way', async (major) => {
    const texts = {
      '{{ .Values.global.tier }}{{ $.Values.global.Chart }}': 'dbc',
      '{{ index .Values "global" "tier" }}': 'db',
      '{{ .Values.global.absent | default .Release.Name }}': 'app',
      '{{ range .Values.global.parts }}{{ . }}{{ end }}': 'ab',
      '{{ tpl .Values.global.nested . }}': 'app',
      '{{ include "shop.release" (dict "Release" .Release) }}': 'app',
      '.Chart {{ ".Values.a" }}{{/* .Files */}}': '.Chart .Values.a',
    };
    const { stdout, stderr } = await templated(Object.keys(texts).join('|'), major);
    expect(stderr).toBe('');
    const [step] = JSON.parse(planOf(jobsOf(parseManifests(stdout))[0])).steps;
    expect(step.setMetadata.annotations.text.split('|')).toEqual(Object.values(texts));
  });
});
