// What `preview` is given: which release the rendered text is for, and whether all of it has arrived.
import type { Release } from '../../helm/marks.ts';
import type { Document } from '../../helm/rendered.ts';
import type { ReleaseFields, Storage } from '../../helm/storage.ts';
import type { Ref } from '../../kube/objects.ts';
import type { Forecast } from '../../upgrade/forecast.ts';
import { UsageError } from '../../util/errors.ts';
import { listSome } from '../../util/text.ts';
import { type Input, placeOf } from './jobs.ts';
import type { PreviewFlags } from './options.ts';

/** What `helm upgrade --dry-run` prints above the documents. */
const headingOf = ({ text }: Input, key: string): string | undefined =>
  new RegExp(`^${key}: ([a-z0-9.-]+)$`, 'm').exec(text.slice(0, Math.max(0, text.search(/^(HOOKS|MANIFEST):$/m))))?.[1];

export const hasHeadings = (input: Input): boolean => Boolean(headingOf(input, 'REVISION'));

/** The one release that the file was rendered for. */
export function releaseIn(input: Input, given: PreviewFlags): Partial<Release> {
  const { source, jobs } = input;
  const [name = headingOf(input, 'NAME'), ...names] = new Set(jobs.flatMap(({ release }) => release ?? []));
  const [namespace = headingOf(input, 'NAMESPACE'), ...namespaces] = new Set(
    jobs.flatMap((job) => job.namespace ?? []),
  );
  if (names.length + namespaces.length > 0) {
    const all = new Set(jobs.map((job) => `${job.namespace}/${job.release}`));
    throw new UsageError(`${source} holds several releases: ${listSome([...all])}. Preview one at a time.`);
  }
  if (given.namespace && namespace && given.namespace !== namespace)
    throw new UsageError(`${source} was rendered for namespace ${namespace}, not ${given.namespace}.`, {
      hint: 'Give "helm template" the same -n.',
    });
  if (given.release && name && given.release !== name)
    throw new UsageError(`${source} was rendered for release ${name}, not ${given.release}.`, {
      hint: 'Give "helm template" the same name.',
    });
  if (jobs.length === 0 && !name && !given.release)
    throw new UsageError(`${source} has no chartsweep Job, and does not name its release.`, {
      hint: 'Give --release and -n.',
    });
  return { name: name ?? given.release, namespace: namespace ?? given.namespace };
}

export function storageIn({ jobs }: Input, { name, namespace }: Required<Release>, given: PreviewFlags): Storage {
  const specs = jobs
    .flatMap(({ plan }) =>
      plan.steps.flatMap(({ spec, when = {}, kubeconfig }) => (kubeconfig ? [when] : [when, spec]) as ReleaseFields[]),
    )
    .filter(({ release = name }) => release === name);
  const flags = [given, ...jobs.map((job) => job.flags)];
  return {
    release: name,
    namespace: [...flags, ...specs].find((it) => it.storageNamespace)?.storageNamespace ?? namespace,
    driver: flags.find((it) => it.storageDriver)?.storageDriver ?? specs.find((it) => it.driver)?.driver ?? 'secret',
  };
}

/** Helm names the source of each document. The output of `kustomize build` is for another deployer. */
export const isFromHelm = ({ documents }: Input): boolean => documents.some(({ source }) => source);

const CUT_SHORT = 'Did "helm template" finish, and has all of its output arrived?';

/** These are chartsweep's own limits. Helm would read the document. */
const isBeyondUs = ({ unread = '' }: Document): boolean => /limit|disagree|in doubt|nest/.test(unread);

/** A forecast of a part of a chart would be wrong, so input that is plainly not all of Helm's output is an error. */
export function checkIsWhole(input: Input): void {
  const { source, text, documents } = input;
  if (/^# HIDDEN: The Secret output has been suppressed$/m.test(text))
    throw new UsageError(`${source} has no Secrets.`, { hint: 'Leave out --hide-secret. No Secret is ever printed.' });
  if (isFromHelm(input) && !text.endsWith('\n') && !/^NOTES:$/m.test(text))
    throw new UsageError(`${source} is cut short: it ends in the middle of a line.`, { hint: CUT_SHORT });
  for (const document of documents.filter((it) => it.unread && !isBeyondUs(it))) {
    const where = placeOf(document, source);
    const hasBody = /^(?!apiVersion:|kind:|metadata:)\w/m.test(document.text);
    const isYaml = !document.unread?.includes('YAML');
    if (document === documents.at(-1) && document.source && !(isYaml && hasBody))
      throw new UsageError(`${where}: the last document seems cut short: ${document.unread}.`, { hint: CUT_SHORT });
    if (!isYaml || !document.source)
      throw new UsageError(`${where}: this is not the output of "helm template": ${document.unread}.`);
  }
}

/** `helm template` prints a document that is no object, and Helm fails on it only when it is to be applied. */
export function unreadIn({ source, documents }: Input): Pick<Forecast, 'blockers' | 'unchecked'> {
  const about = (it: Document): Ref & { message: string } => ({
    group: '',
    kind: 'Document',
    name: placeOf(it, source),
    message: `It cannot be read: ${it.unread}.`,
  });
  const unread = documents.filter((it) => it.unread);
  const fix = 'Give it an apiVersion, a kind and a name, all as text.';
  return {
    blockers: unread.filter((it) => !isBeyondUs(it)).map((it) => ({ ...about(it), reason: 'invalid', fix })),
    unchecked: unread.filter(isBeyondUs).map(about),
  };
}
