import { existsSync, mkdirSync, readdirSync, readFileSync, rmdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { onCleanup, unique } from '../cleanup.ts';
import { eventually } from '../eventually.ts';

export const CGROUP_ROOT = '/sys/fs/cgroup';

export const hasCgroupsV1 = () => existsSync(join(CGROUP_ROOT, 'memory/cgroup.procs'));

/** The mounted hierarchies that this process is in. `controllers` is empty for the v2 one. */
export function hierarchies() {
  return readFileSync('/proc/self/cgroup', 'utf8')
    .trim()
    .split('\n')
    .map((line) => {
      const [, controllers = '', path = ''] = line.split(':');
      return { controllers, path, mount: join(CGROUP_ROOT, controllers.replace('name=', '') || 'unified') };
    })
    .filter(({ mount }) => existsSync(mount));
}

function removeTree(group: string): void {
  for (const entry of readdirSync(group, { withFileTypes: true })) {
    if (entry.isDirectory()) removeTree(join(group, entry.name));
  }
  rmdirSync(group);
}

/** Makes a child of each of the caller's cgroups: pods then stay within its limits, and are easy to sweep up. */
export function createCgroups(): string[] {
  const name = unique('chartsweep-tests');
  return hierarchies().map(({ controllers, mount, path }) => {
    const group = join(mount, path, name);
    mkdirSync(group);
    // Removal fails until the kernel has ended the last process in it.
    onCleanup(() => eventually(() => removeTree(group), { timeout: 30_000 }));
    // A new cpuset admits no process until it has CPUs and memory nodes.
    for (const file of controllers === 'cpuset' ? ['cpuset.cpus', 'cpuset.mems'] : []) {
      writeFileSync(join(group, file), readFileSync(join(mount, path, file)));
    }
    return group;
  });
}
