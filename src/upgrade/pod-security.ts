// The Pod Security Standards. The server judges a pod only by the level that its namespace has today.
import type { KubeObject, Strings } from '../kube/objects.ts';
import { itemsOf, valueAt } from '../util/paths.ts';

export const ENFORCE = 'pod-security.kubernetes.io/enforce';

const words = (text: string): string[] => text.trim().split(/\s+/);

const CAPABILITIES = words(`AUDIT_WRITE CHOWN DAC_OVERRIDE FOWNER FSETID KILL MKNOD NET_BIND_SERVICE SETFCAP SETGID
  SETPCAP SETUID SYS_CHROOT`);
const VOLUMES = words('name configMap csi downwardAPI emptyDir ephemeral image persistentVolumeClaim projected secret');
const PROFILES = ['RuntimeDefault', 'Localhost'];
const HOSTS = words('livenessProbe readinessProbe startupProbe lifecycle.postStart lifecycle.preStop').flatMap((it) => [
  `${it}.httpGet.host`,
  `${it}.tcpSocket.host`,
]);

/** These two are by the minor version that first allows them. */
const SE_LINUX_TYPES = { 0: 'container_t container_init_t container_kvm_t', 31: 'container_engine_t' };
const SYSCTLS = {
  0: `kernel.shm_rmid_forced net.ipv4.ip_local_port_range net.ipv4.ip_unprivileged_port_start net.ipv4.tcp_syncookies
    net.ipv4.ping_group_range`,
  27: 'net.ipv4.ip_local_reserved_ports',
  29: 'net.ipv4.tcp_keepalive_time net.ipv4.tcp_fin_timeout net.ipv4.tcp_keepalive_intvl net.ipv4.tcp_keepalive_probes',
  32: 'net.ipv4.tcp_rmem net.ipv4.tcp_wmem',
};

const upTo = (minor: number, table: Record<number, string>): string[] =>
  Object.entries(table).flatMap(([since, text]) => (Number(since) <= minor ? words(text) : []));

const inContainers = (path: string): string[] => [`spec.initContainers.*.${path}`, `spec.containers.*.${path}`];
const ofContainers = (field: string): string[] => inContainers(`securityContext.${field}`);
const ofAll = (field: string): string[] => [`spec.securityContext.${field}`, ...ofContainers(field)];

type IsBad = (value: unknown) => unknown;

const otherThan =
  (allowed: unknown[]): IsBad =>
  (value) =>
    value && !allowed.includes(value);

/** The paths of the bad values, absent ones too. `*` is each item of a list. */
function badIn(node: unknown, [key, ...rest]: string[], isBad: IsBad, path = ''): string[] {
  if (key === undefined) return isBad(node ?? undefined) ? [path.slice(1)] : [];
  if (key === '*') return itemsOf(node).flatMap((item, index) => badIn(item, rest, isBad, `${path}[${index}]`));
  return badIn(valueAt(node, [key]), rest, isBad, `${path}.${key}`);
}

/** A check that does not apply is `false`. */
type Check = [paths: string[], isBad: IsBad] | false;

const isInUserNamespace = (pod: KubeObject, minor: number): boolean =>
  minor >= 35 && valueAt(pod, ['spec', 'hostUsers']) === false;

const hasOtherAppArmor: IsBad = (annotations) =>
  Object.entries(annotations ?? {}).some(
    ([key, it]) =>
      key.startsWith('container.apparmor.security.beta.kubernetes.io/') &&
      !/^(|runtime\/default|localhost\/.*)$/.test(it),
  );

const baseline = (pod: KubeObject, minor: number): Check[] => [
  [words('spec.hostNetwork spec.hostPID spec.hostIPC spec.volumes.*.hostPath'), Boolean],
  [['securityContext.privileged', 'ports.*.hostPort', ...(minor >= 34 ? HOSTS : [])].flatMap(inContainers), Boolean],
  [words('windowsOptions.hostProcess seLinuxOptions.user seLinuxOptions.role').flatMap(ofAll), Boolean],
  [ofAll('seLinuxOptions.type'), otherThan(upTo(minor, SE_LINUX_TYPES))],
  [ofAll('appArmorProfile.type'), otherThan(PROFILES)],
  [['metadata.annotations'], hasOtherAppArmor],
  minor >= 19 && [ofAll('seccompProfile.type'), otherThan(PROFILES)],
  [ofContainers('capabilities.add.*'), otherThan(CAPABILITIES)],
  !isInUserNamespace(pod, minor) && [ofContainers('procMount'), otherThan(['Default'])],
  [['spec.securityContext.sysctls.*.name'], otherThan(upTo(minor, SYSCTLS))],
];

function restricted(pod: KubeObject, minor: number): Check[] {
  const ofPod = (...path: string[]): unknown => valueAt(pod, ['spec', 'securityContext', ...path]);
  const isLinux = minor < 25 || valueAt(pod, ['spec', 'os', 'name']) !== 'windows';
  const isRootBad = !isInUserNamespace(pod, minor);
  return [
    ...baseline(pod, minor),
    [['spec.volumes.*'], (volume) => Object.entries(volume ?? {}).some(([key, it]) => it && !VOLUMES.includes(key))],
    [ofContainers('procMount'), otherThan(['Default'])],
    isRootBad && [ofAll('runAsNonRoot'), (it) => it === false],
    isRootBad && !ofPod('runAsNonRoot') && [ofContainers('runAsNonRoot'), (it) => !it],
    isRootBad && minor >= 23 && [ofAll('runAsUser'), (it) => it === 0],
    isLinux && minor >= 8 && [ofContainers('allowPrivilegeEscalation'), (it) => it !== false],
    isLinux && minor >= 19 && !ofPod('seccompProfile') && [ofContainers('seccompProfile.type'), (it) => !it],
    isLinux && minor >= 22 && [ofContainers('capabilities.drop'), (it) => !itemsOf(it).includes('ALL')],
    isLinux && minor >= 22 && [ofContainers('capabilities.add.*'), otherThan(['NET_BIND_SERVICE'])],
  ];
}

/** The fields that a namespace with these labels forbids, or misses, on a server of this minor version. */
export function insecureFields(pod: KubeObject, labels: Strings, serverMinor: number): string[] {
  const pinned = /^v1\.(\d+)$/.exec(labels[`${ENFORCE}-version`] ?? '')?.[1];
  const minor = Math.min(serverMinor, Number(pinned ?? serverMinor));
  const level = labels[ENFORCE];
  const checks = level === 'restricted' ? restricted(pod, minor) : level === 'baseline' ? baseline(pod, minor) : [];
  const bad = checks.flatMap((it) => (it ? it[0].flatMap((path) => badIn(pod, path.split('.'), it[1])) : []));
  return [...new Set(bad)];
}
