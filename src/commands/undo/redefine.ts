// Gives a CRD its earlier definition back.
import { bundleOf, digestBesidesBundle } from '../../backup/definitions.ts';
import { refOfSaved } from '../../backup/net-effect.ts';
import { resultOf } from '../../change/builders.ts';
import { editOf } from '../../change/metadata.ts';
import { redefinition } from '../../crds/definitions.ts';
import { objectionsTo } from '../../crds/objections.ts';
import { builtIn } from '../../kube/built-in.ts';
import type { Reader } from '../../kube/client.ts';
import { describe } from '../../kube/objects.ts';
import { CA_BUNDLE, type Definition, type DefinitionSpec } from '../../resources/definition.ts';
import { CRDS } from '../../resources/index.ts';
import { REDEFINED_VERSION, type Redefined } from '../../state/backups.ts';
import { withValue } from '../../util/paths.ts';
import { sinceThen, staysChanged } from './changed-since.ts';
import { type Reversal, refusedFor } from './reversal.ts';

export async function redefine(reader: Reader, saved: Redefined): Promise<Reversal> {
  const { version, before, after } = saved.redefined;
  if (version !== REDEFINED_VERSION) {
    const message = `it was saved in format ${version}, which this version of chartsweep cannot read`;
    return { finding: { ...refOfSaved(saved), outcome: 'refused', reason: 'unknown-format', message } };
  }
  const type = builtIn(CRDS);
  const live = await reader.get<Definition>({ type, name: saved.name });
  if (live?.metadata.uid !== saved.uid) {
    return {
      finding: { ...refOfSaved(saved), outcome: 'absent', reason: 'not-found', message: 'it no longer exists' },
    };
  }
  const target = { type, object: live };
  const earlier = before.spec as DefinitionSpec;
  if (![after.digest, digestBesidesBundle(earlier)].includes(digestBesidesBundle(live.spec))) {
    const message = 'someone has changed its definition since, so it is left as it is';
    return { finding: { ...resultOf(target, 'unchanged', 'changed-since', message), surprising: true } };
  }

  // A bundle or a value that someone has changed since is theirs.
  const bundle = bundleOf(live.spec);
  const isRenewed = bundle && bundle !== after.caBundle && earlier.conversion?.webhook;
  const spec = isRenewed ? withValue(earlier, CA_BUNDLE, bundle) : earlier;
  const { ours, theirs } = sinceThen({ before, after }, live);
  const left = theirs.map(staysChanged).join('; ');
  const change = redefinition(type, live, { name: saved.name, ...editOf(ours, 'after'), spec }, 'reverted');
  if (!change && left) return { finding: resultOf(target, 'unchanged', 'changed-since', left) };
  if (!change)
    return { finding: resultOf(target, 'unchanged', 'already-set', 'it already has its earlier definition') };
  const [objection] = await objectionsTo(reader, live, spec);
  if (objection) return refusedFor(target, objection);
  return {
    change: { ...change, op: 'revert', warning: left ? `${describe(refOfSaved(saved))}: ${left}.` : undefined },
  };
}
