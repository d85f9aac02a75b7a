import { mkdirSync, writeFileSync } from 'node:fs';
import { basename } from 'node:path';
import { run } from '../process.ts';
import { CGROUP_ROOT, hierarchies } from './cgroups.ts';
import { NODE_ADDRESS, SERVICE_ADDRESS } from './pki.ts';

export const BRIDGE = 'pods0';

// The kubelet overwrites any of these that differs, and they are not namespaced.
const KERNEL_SETTINGS = {
  'kernel/keys/root_maxbytes': 25_000_000,
  'kernel/keys/root_maxkeys': 1_000_000,
  'kernel/panic': 10,
  'kernel/panic_on_oops': 1,
  'vm/overcommit_memory': 1,
  'vm/panic_on_oom': 0,
};

const mount = (args: string) => run('mount', ['--no-mtab', ...args.split(' ')]);
const ip = (args: string) => run('ip', args.split(' '));

/** Furnishes fresh mount, network and cgroup namespaces, so that a node can run there without touching the host. */
export async function prepareSandbox(): Promise<void> {
  // crun refuses the hybrid layout, so the node sees only the v1 hierarchies.
  const cgroups = hierarchies().filter(({ controllers }) => controllers);
  await mount('--make-rshared /');
  await mount('-t sysfs none /sys');
  for (const dir of ['/run', '/var/lib', '/var/log', CGROUP_ROOT]) await mount(`-t tmpfs none ${dir}`);
  for (const { controllers, mount: target } of cgroups) {
    mkdirSync(target);
    const options = controllers.startsWith('name=') ? `none,${controllers}` : controllers;
    await mount(`-t cgroup -o ${options} cgroup ${target}`);
  }
  for (const [setting, value] of Object.entries(KERNEL_SETTINGS)) {
    const decoy = `/run/${basename(setting)}`;
    writeFileSync(decoy, `${value}\n`);
    await mount(`--bind ${decoy} /proc/sys/${setting}`);
  }

  await ip('link set lo up');
  // Without a fixed MAC address a bridge borrows one from a pod, and loses it when that pod ends.
  await ip(`link add ${BRIDGE} up address 02:c5:00:00:00:01 type bridge`);
  await ip(`address add ${NODE_ADDRESS}/16 dev ${BRIDGE}`);
  // Pods route the `kubernetes` Service's address to the node, where the API server answers on it directly.
  await ip(`address add ${SERVICE_ADDRESS}/32 dev lo`);
}
