import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync } from 'node:fs';
import { type AddressInfo, createServer } from 'node:net';
import { join } from 'node:path';
import { onCleanup } from '../cleanup.ts';
import { projectRoot } from '../process.ts';
import { createCgroups, hasCgroupsV1 } from './cgroups.ts';
import { controllerSwitches, startApiServer, startControllers } from './control-plane.ts';
import { type Connection, type Provider, podsAreWanted, type Site, type Started } from './provider.ts';
import { firstMessage, typescript } from './subprocess.ts';
import { condaPackage, debianPackages, PINNED, runLocked } from './tools.ts';

const DEBIAN = ['buildah', 'busybox-static', 'containerd', 'containernetworking-plugins', 'crun', 'iproute2'];

/** Why this machine can run the control plane only, if that is so. */
export function whyNoPods(): string | undefined {
  if (process.getuid?.() !== 0) return 'the kubelet needs root';
  if (!hasCgroupsV1()) return 'the local node needs cgroup v1 or the hybrid layout';
  if (!existsSync('/etc/debian_version')) return "the local node needs Debian's packages";
  return undefined;
}

const runsPods = () => podsAreWanted() && !whyNoPods();

async function startWithoutNode(site: Site): Promise<Started> {
  const { admin, kubeconfig } = await startApiServer(site);
  const controllers = controllerSwitches(startControllers(site, kubeconfig));
  return { admin, hasPods: false, inside: { prefix: [], kubeconfig }, controllers };
}

async function startWithNode(site: Site): Promise<Started> {
  const listener = createServer().listen(0, '127.0.0.1');
  await once(listener, 'listening');
  const server = `https://127.0.0.1:${(listener.address() as AddressInfo).port}`;

  const enterCgroups = 'for group in $0; do echo $$ >"$group/cgroup.procs"; done; exec "$@"';
  const unshare = 'unshare --cgroup --ipc --mount --net --pid --uts --mount-proc --fork --kill-child'.split(' ');
  // Process 1 inherits every orphaned container shim. Bash reaps them; Node would not.
  const reaper = ['bash', '-c', '"$@"; exit', 'init'];
  const child = spawn(
    'sh',
    ['-ec', enterCgroups, createCgroups().join(' '), ...unshare, ...reaper, ...typescript('init.ts')],
    {
      cwd: projectRoot,
      stdio: ['ignore', 'inherit', 'inherit', 'ipc'],
    },
  );
  onCleanup(() => child.kill('SIGKILL'));
  child.send(site, listener, () => listener.close());

  const inner = await firstMessage<{ admin: Connection; kubeconfig: string; controllersPid: number }>(child);
  const namespaces = `/proc/${child.pid}/ns`;
  return {
    admin: { ...inner.admin, server },
    hasPods: true,
    inside: { prefix: ['nsenter', `--net=${join(namespaces, 'net')}`], kubeconfig: inner.kubeconfig },
    controllers: controllerSwitches(inner.controllersPid, ['nsenter', `--pid=${join(namespaces, 'pid_for_children')}`]),
  };
}

export const local: Provider = {
  async install(version) {
    if (!runsPods()) return [];
    await debianPackages(DEBIAN);
    await condaPackage(PINNED.node);
    return [await condaPackage(`kubernetes-node=${version}`)];
  },
  start: (site) => (runsPods() ? startWithNode(site) : startWithoutNode(site)),
  async loadImage({ dir }, source) {
    // The mount namespace takes buildah's mounts with it, however the build ends.
    const build = ['unshare', '--mount', ...typescript('build-images.ts'), dir, source];
    await runLocked('images', build, { cwd: projectRoot });
  },
};
