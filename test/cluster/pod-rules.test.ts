// The forecast's own Pod Security levels and LimitRanges, against the server's.
import { expect } from 'vitest';
import { breachesOf } from '../../src/upgrade/limit-range.ts';
import { ENFORCE, insecureFields } from '../../src/upgrade/pod-security.ts';
import { api, cluster, eventually, test, untilRejected } from '../support/index.ts';
import { edited, manifest } from '../support/oracle/objects.ts';

const [MAIN, POD] = ['spec.containers.0', 'spec.securityContext'];
const OWN = `${MAIN}.securityContext`;
const securityContext = { allowPrivilegeEscalation: false, capabilities: { drop: ['ALL'] } };
const container = { name: 'main', image: 'localhost/absent:1', securityContext };
const SOUND = manifest('v1', 'Pod', 'lone', {
  spec: {
    securityContext: { runAsNonRoot: true, seccompProfile: { type: 'RuntimeDefault' } },
    containers: [container],
  },
});

const create = (ns: string, pod: object) => api.request('POST', `/api/v1/namespaces/${ns}/pods?dryRun=All`, pod);
const refusalOf = (ns: string, pod: object) => create(ns, pod).then(() => '', String);

const SECURITY = [
  {},
  { 'spec.hostNetwork': true },
  { 'spec.hostIPC': true },
  { 'spec.hostPID': false },
  { 'spec.volumes': [{ name: 'a', hostPath: { path: '/' } }] },
  { 'spec.volumes': [{ name: 'a', nfs: { server: 'nas.test', path: '/' } }] },
  { 'spec.volumes': [{ name: 'a', secret: { secretName: 'a' }, nfs: null }, { name: 'b' }] },
  { 'spec.initContainers': [{ ...container, name: 'first', securityContext: null }] },
  { [`${MAIN}.ports`]: [{ containerPort: 80, hostPort: 80 }] },
  { [`${MAIN}.ports`]: [{ containerPort: 80, hostPort: 0 }] },
  { [`${MAIN}.readinessProbe`]: { tcpSocket: { host: 'db.test', port: 80 } } },
  { [`${MAIN}.lifecycle.preStop`]: { httpGet: { host: 'db.test', port: 80 } } },
  { [`${OWN}.allowPrivilegeEscalation`]: undefined },
  { [`${OWN}.capabilities.drop`]: ['NET_RAW'] },
  ...['NET_BIND_SERVICE', 'CHOWN', 'NET_ADMIN'].map((it) => ({ [`${OWN}.capabilities.add`]: [it] })),
  { [`${OWN}.runAsNonRoot`]: false },
  { [`${POD}.runAsNonRoot`]: undefined },
  { [`${POD}.runAsNonRoot`]: undefined, [`${OWN}.runAsNonRoot`]: true },
  { [`${POD}.runAsNonRoot`]: false, [`${OWN}.runAsNonRoot`]: true },
  { [`${POD}.runAsUser`]: 0 },
  { [`${OWN}.runAsUser`]: 0, 'spec.hostUsers': false },
  { [`${POD}.seccompProfile`]: undefined },
  { [`${POD}.seccompProfile`]: undefined, [`${OWN}.seccompProfile.type`]: 'RuntimeDefault' },
  { [`${OWN}.seccompProfile.type`]: 'Unconfined' },
  { [`${POD}.seLinuxOptions.user`]: 'root' },
  ...['container_t', 'container_engine_t', 'spc_t'].map((it) => ({ [`${OWN}.seLinuxOptions.type`]: it })),
  ...['unconfined', 'localhost/own'].map((it) => ({
    'metadata.annotations[container.apparmor.security.beta.kubernetes.io/main]': it,
  })),
  ...['kernel.shm_rmid_forced', 'net.ipv4.tcp_fin_timeout', 'net.ipv4.tcp_rmem', 'kernel.msgmax'].map((name) => ({
    [`${POD}.sysctls`]: [{ name, value: '1' }],
  })),
  { 'spec.os.name': 'windows', [OWN]: undefined, [`${POD}.seccompProfile`]: undefined },
].map((fields) => edited(SOUND, fields));

test.for([
  ['baseline', 'latest'],
  ['baseline', 'v1.26'],
  ['restricted', 'latest'],
  ['restricted', 'v1.21'],
])('the Pod Security level %s:%s refuses the pods that the server refuses', async ([level, version], { ns }) => {
  const labels = { [ENFORCE]: level, [`${ENFORCE}-version`]: version };
  await api.patch(manifest('v1', 'Namespace', ns), { metadata: { labels } });
  await untilRejected(() => create(ns, SECURITY[1]), `${level}:${version}`);
  await eventually(() => create(ns, SOUND));

  for (const pod of SECURITY) {
    const fields = insecureFields(pod, labels, Number(cluster.version.split('.')[1]));
    expect(await refusalOf(ns, pod), JSON.stringify(pod)).toMatch(fields.length > 0 ? /violates PodSecurity/ : /^$/);
  }
});

const sized = (request?: string, limit?: string, name = 'main') => ({
  ...container,
  name,
  resources: { requests: request && { memory: request }, limits: limit && { memory: limit } },
});
const SIZES = [
  ...[undefined, '10Mi', '100Mi', '300Mi'].flatMap((request) =>
    [undefined, '300Mi', '1Gi'].map((limit) => ({ containers: [sized(request, limit)] })),
  ),
  { containers: [sized('300Mi', '300Mi'), sized('300Mi', '300Mi', 'second')] },
  { containers: [sized('300Mi', '300Mi')], initContainers: [sized('300Mi', '400Mi', 'first')] },
  { containers: [sized('700m', '2100m')] },
  // A server that lacks a field drops it.
  ...(Number(cluster.version.split('.')[1]) < 34
    ? []
    : [
        { containers: [container], resources: { limits: { memory: '500Mi' } } },
        { containers: [sized('100Mi', '100Mi')], resources: { limits: { memory: '1Gi' } } },
        {
          containers: [sized('100Mi', '100Mi')],
          initContainers: [
            { ...sized('300Mi', '300Mi', 'side'), restartPolicy: 'Always' },
            sized('300Mi', '300Mi', 'first'),
          ],
        },
      ]),
].map((spec) => edited(SOUND, { spec: { ...SOUND.spec, ...spec } }));

test.for([
  { type: 'Container', min: { memory: '50Mi' }, max: { memory: '500Mi' } },
  { type: 'Container', default: { memory: '200Mi' }, maxLimitRequestRatio: { memory: '3' } },
  { type: 'Pod', min: { memory: '50Mi' }, max: { memory: '500Mi' } },
])('a LimitRange refuses the pods that the server refuses (%#)', async (limit, { ns }) => {
  const range = manifest('v1', 'LimitRange', 'range', { spec: { limits: [limit] } });
  await api.create(edited(range, { 'metadata.namespace': ns }));
  await untilRejected(() => create(ns, SIZES[5]), `per ${limit.type}`);

  for (const pod of SIZES) {
    const [breach] = breachesOf(pod, range);
    expect(await refusalOf(ns, pod), JSON.stringify(pod)).toMatch(breach?.words ?? /^$/);
  }
});
