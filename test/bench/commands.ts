// The program against kubectl and the floor.
import assert from 'node:assert/strict';
import { fileURLToPath } from 'node:url';
import { api } from '../support/api.ts';
import { idle } from '../support/app.ts';
import { tempFile } from '../support/cleanup.ts';
import { namespace } from '../support/namespaces.ts';
import { programPath } from '../support/program.ts';
import {
  createMembers,
  createRecord,
  expectAllAtZero,
  members,
  RELEASE,
  SELECTOR,
  scaleMembers,
  settled,
} from './fleet.ts';
import { type Contender, compare, type Figure } from './measure.ts';

export function chartsweep(ns: string, step: object, ...args: string[]): Contender {
  const plan = tempFile('plan.json', JSON.stringify({ steps: [step].flat() }));
  const requests = { args: ['--log-level=debug'], line: /"msg":"request"/ };
  return { name: 'chartsweep', command: [process.execPath, programPath, 'run', plan, '-n', ns, ...args], requests };
}

export function kubectl(name: string, ns: string, args: string[], slow = false): Contender {
  const requests = { args: ['-v=6'], line: /"Response" verb=|\] (GET|PUT|PATCH|DELETE) https/ };
  return { name, command: ['kubectl', '-n', ns, ...args], requests, slow };
}

function floor(verb: string, ns: string, count: number, flags: string[] = []): Contender {
  const script = fileURLToPath(new URL('floor.mjs', import.meta.url));
  const command = [process.execPath, script, verb, ns, `${count}`, ...flags];
  return { name: ['floor', ...flags].join(' '), command, requests: { args: ['--log'], line: /^request$/ } };
}

const floors = (verb: string, ns: string, count: number) => [
  floor(verb, ns, count),
  floor(verb, ns, count, ['--careful']),
];

/** `extraCertificates` sets NODE_EXTRA_CA_CERTS for all, as machines behind a company proxy do. */
export async function nothingToDo(extraCertificates: boolean): Promise<Figure[]> {
  const ns = await namespace();
  return compare(
    [
      chartsweep(ns, { deleteWebhookConfigurations: { names: ['legacy'] } }),
      floor('get', ns, 1),
      { name: 'node -e 0', command: [process.execPath, '-e', '0'] },
      kubectl('kubectl delete --ignore-not-found', ns, [
        'delete',
        'mutatingwebhookconfigurations,validatingwebhookconfigurations',
        'legacy',
        '--ignore-not-found',
      ]),
    ],
    41,
    { env: extraCertificates ? { NODE_EXTRA_CA_CERTS: '/etc/ssl/certs/ca-certificates.crt' } : {} },
  );
}

/** Given a file, kubectl patch makes a client per object, and so escapes its own limit of 5 requests a second. */
export function listOf(count: number): string {
  const items = Array.from({ length: count }, (_, index) => ({
    apiVersion: 'apps/v1',
    kind: 'Deployment',
    metadata: { name: `app-${index}` },
  }));
  return tempFile('list.json', JSON.stringify({ apiVersion: 'v1', kind: 'List', items }));
}

export async function scaleDown(count: number): Promise<Figure[]> {
  const ns = await namespace();
  await createMembers(ns, 0, count);
  const patch = ['patch', '-f', listOf(count), '--subresource=scale', '--type=merge', '-p', '{"spec":{"replicas":0}}'];
  const rivals = [floor('scale', ns, count, ['--careful']), kubectl('kubectl patch -f --subresource=scale', ns, patch)];
  const contenders = [
    chartsweep(ns, { scaleDown: { selector: SELECTOR } }),
    floor('scale', ns, count),
    ...(count > 500 ? [] : rivals),
  ];
  return compare(contenders, count > 500 ? 3 : 11, {
    prepare: () => scaleMembers(ns, count),
    check: () => expectAllAtZero(ns),
  });
}

const REMOVE = ['delete', 'deployments', '-l', SELECTOR];

const expectNoMembers = async (ns: string) => assert.equal((await members(ns)).length, 0);

export async function prune(count: number): Promise<Figure[]> {
  const ns = await namespace();
  await createRecord(ns, 0, 0);
  const rivals = [
    ...floors('delete', ns, count),
    kubectl('kubectl delete --wait=false', ns, [...REMOVE, '--wait=false']),
  ];
  const contenders = [
    chartsweep(ns, { prune: { maxDeletes: count } }, '--release', RELEASE),
    ...(count > 500 ? [] : rivals),
  ];
  return compare(contenders, count > 500 ? 3 : 11, {
    prepare: () => createMembers(ns, 0, count),
    check: () => expectNoMembers(ns),
  });
}

/** By `selector` and `wanted`, as without Helm's records. It needs the controllers, which write each Deployment's status. */
export async function pruneByList(count: number): Promise<Figure[]> {
  const ns = await namespace();
  await createMembers(ns, count, count + 1);
  const kept = `app-${count}`;
  const step = { prune: { selector: SELECTOR, wanted: [kept], maxDeletes: count } };
  const remove = [...REMOVE, `--field-selector=metadata.name!=${kept}`, '--wait=false'];
  return compare(
    [chartsweep(ns, step), ...floors('delete', ns, count), kubectl('kubectl delete --wait=false', ns, remove)],
    3,
    {
      prepare: () => createMembers(ns, 0, count).then(() => settled(ns)),
      check: async () =>
        assert.deepEqual(
          (await members(ns)).map(({ metadata }) => metadata.name),
          [kept],
        ),
    },
  );
}

/** kubectl's default forms take 100 s each, all of it waiting for its own limit of 5 requests a second. */
export async function kubectlDefaults(count: number): Promise<() => Promise<Figure[]>> {
  const [scaled, pruned] = [await namespace(), await namespace()];
  for (const ns of [scaled, pruned]) await createMembers(ns, 0, count);
  const scale = ['scale', 'deployments', '-l', SELECTOR, '--replicas=0'];
  const running = Promise.all([
    compare([kubectl('kubectl scale -l', scaled, scale, true)], 0, { check: () => expectAllAtZero(scaled) }),
    compare([kubectl('kubectl delete -l', pruned, REMOVE, true)], 0, { check: () => expectNoMembers(pruned) }),
  ]);
  return async () => (await running).flat();
}

export async function findOrphans(): Promise<Figure[]> {
  const ns = await namespace();
  await createMembers(ns, 10, 10_000);
  await createRecord(ns, 10, 10_000);
  const check = async () =>
    assert.deepEqual(
      [Boolean(await api.get(idle('app-9', { ns }))), Boolean(await api.get(idle('app-10', { ns })))],
      [false, true],
    );
  return compare([chartsweep(ns, { prune: {} }, '--release', RELEASE)], 3, {
    prepare: () => createMembers(ns, 0, 10),
    check,
  });
}
