// Puts the full names of custom types in place of their short ones, before a plan is checked.
import { builtInNamed, LONGEST_RESOURCE } from '../kube/built-in.ts';
import type { Client } from '../kube/client.ts';
import { remembered } from '../kube/concurrently.ts';
import { discoverAll, typesNamed } from '../kube/short-names.ts';
import { Refusal } from '../util/errors.ts';
import type { Problem } from '../util/fields.ts';
import { DNS_SUBDOMAIN } from '../util/names.ts';
import { valueAt } from '../util/paths.ts';
import { isMapping, type Path } from '../util/yaml.ts';
import { actions } from './schema.ts';

/** Gives a client of the run's API server, or of a step's. An `impatient` one gives up after a moment. */
export type ClientFor = (kubeconfig: string | undefined, impatient?: boolean) => Client;

/** A place in the document that names a type: `holder[key]`. */
interface Mention {
  holder: Record<string | number, unknown>;
  key: string | number;
  path: Path;
  kubeconfig?: string;
}

function mentionsIn(step: unknown, index: number): Mention[] {
  if (!isMapping(step)) return [];
  const kubeconfig = typeof step.kubeconfig === 'string' ? step.kubeconfig : undefined;
  const at = (path: string[], keys: (holder: unknown) => (string | number)[]): Mention[] => {
    const holder = valueAt(step, path) as Mention['holder'];
    return keys(holder).map((key) => ({ holder, key, path: ['steps', index, ...path, key], kubeconfig }));
  };
  const own = Object.keys(step).filter((key) => Object.hasOwn(actions, key));
  const selections = [...own.map((key) => [key]), ['when', 'exists'], ['when', 'absent']];
  return [
    ...selections.flatMap((path) =>
      at([...path, 'resources'], (list) => (Array.isArray(list) ? [...list.keys()] : [])),
    ),
    ...own.flatMap((key) => at([key, 'owner'], (owner) => (isMapping(owner) ? ['resource'] : []))),
  ];
}

/** A name with a group is usually the full one. Then its discovery is kept for the run, which also reports any trouble. */
async function mayBeShort(name: string, client: () => Client): Promise<boolean> {
  if (!name.includes('.') || name !== name.toLowerCase()) return true;
  const isMisnamed = (error: unknown): boolean => error instanceof Refusal && error.reason === 'unknown-resource';
  return client()
    .type(name)
    .then(() => false, isMisnamed);
}

/** Edits the document, and gives the names that are ambiguous. One that the cluster lacks is left to the plan's reader. */
export async function expandShortNames(document: unknown, clientFor: ClientFor): Promise<Problem[]> {
  const steps = isMapping(document) && Array.isArray(document.steps) ? document.steps : [];
  const discovered = new Map<string | undefined, ReturnType<typeof discoverAll>>();
  const answers = new Map<string, Promise<string[]>>();
  const problems: Problem[] = [];
  for (const { holder, key, path, kubeconfig } of steps.flatMap(mentionsIn)) {
    const name = holder[key];
    if (typeof name !== 'string' || name.length > LONGEST_RESOURCE) continue;
    if (builtInNamed(name) || !DNS_SUBDOMAIN.test(name.toLowerCase())) continue;
    const types = await remembered(answers, `${name} ${kubeconfig}`, async () => {
      if (!(await mayBeShort(name, () => clientFor(kubeconfig, true)))) return [];
      return typesNamed(name, await remembered(discovered, kubeconfig, () => discoverAll(clientFor(kubeconfig))));
    });
    if (types.length === 1) holder[key] = types[0];
    if (types.length > 1) problems.push({ path, message: `"${name}" is ambiguous. Write one of: ${types.join(', ')}` });
  }
  return problems;
}
