import type { Change, Context, Decision, Target } from '../../change/change.ts';
import { type Selected, select } from '../../change/select.ts';
import { type Run, releaseOf } from '../../helm/storage.ts';
import { splitResource } from '../../kube/built-in.ts';
import type { Reader } from '../../kube/client.ts';
import { unlessAdopted } from '../../ownership/adoption.ts';
import { findApplication } from '../../ownership/deployer.ts';
import { type Claimant, ours, type Sibling, siblingOf, unproven } from '../../ownership/index.ts';
import { trackerOf } from '../../ownership/trackers.ts';
import { hasFilter, namespaceOf, type Selection } from '../../resources/selection.ts';
import { orphan } from './by-release.ts';
import type { PruneSpec } from './index.ts';

/** With no owner and no filter, the candidates are those of the run's release. */
export function selectionOf(spec: Omit<PruneSpec, 'resources'>, scope: Run): Selection {
  return spec.owner || hasFilter(spec) ? spec : { ...spec, release: releaseOf(spec, scope).name };
}

async function findOwner(
  reader: Reader,
  resource: string,
  name: string,
  namespace?: string,
): Promise<Target | undefined> {
  const type = await reader.type(resource);
  const object = type && (await reader.get({ type, namespace, name }, { metadataOnly: true }));
  return object && { type, object };
}

/** `selected` says that the step's filters chose the object, so that leaving it is worth a word. */
function orphanOfOwner(target: Target, of: Target, selected: boolean, claimant: Claimant): Change | undefined {
  const owner = { ...of.object.metadata, kind: of.type.kind };
  const { ownerReferences = [] } = target.object.metadata;
  const owned = ownerReferences.some(({ uid }) => uid === owner.uid);
  const namesake = ownerReferences.find((it) => it.kind === owner.kind && it.name === owner.name);
  if (!(owned || namesake || selected)) return undefined;
  const reference = `ownerReference to the UID of ${owner.kind} ${owner.name}`;
  const proof = owned ? ours(`it has an ${reference}`) : unproven(`it has no ${reference}`);
  const change = orphan(target, `no longer wanted by ${owner.kind} ${owner.name}`, { ...claimant, proof });
  // An earlier owner of the same name is no rival controller; it only fails to be proof.
  return { ...change, inferred: { ownerUid: owned ? owner.uid : namesake?.uid } };
}

function basisOf({ owner, selector, names, all }: PruneSpec): Claimant['basis'] {
  if (owner) return 'owner';
  return selector || names || all ? 'selection' : 'marks';
}

export async function pruneByList(spec: PruneSpec, names: string[], context: Context): Promise<Decision> {
  const namespace = namespaceOf(spec, context);
  const wanted = new Set(names);
  const owner = spec.owner && (await findOwner(context.reader, spec.owner.resource, spec.owner.name, namespace));
  if (spec.owner && !owner) {
    const { resource: kind, name } = spec.owner;
    const message = 'the owner does not exist, so nothing is proven to be its own';
    const ref = { group: splitResource(kind).group, kind, namespace, name };
    return { findings: [{ ...ref, outcome: 'absent', reason: 'not-found', message }] };
  }

  const release = (spec.release ?? context.release) ? releaseOf(spec, context) : undefined;
  const application = await findApplication(context, release?.name);
  const siblings = new Map<string, Sibling>();
  let dependsOnSiblings = false;
  const look = (known: Sibling[]): Promise<Selected<Change>> =>
    select(context, {
      resources: spec.resources,
      // Ownership tells releases of one name apart, and reports what it keeps.
      selection: { ...selectionOf(spec, context), namesakes: true },
      metadataOnly: true,
      pick(target: Target): Change | undefined {
        if (wanted.has(target.object.metadata.name)) {
          const sibling = siblingOf(target);
          siblings.set(JSON.stringify(sibling), sibling);
          return undefined;
        }
        const [across, byName] = [namespace === undefined, Boolean(spec.names)];
        const claimant = { basis: basisOf(spec), release, siblings: known, application, across, byName };
        if (owner) return orphanOfOwner(target, owner, hasFilter(spec), claimant);
        const change = orphan(target, 'not in wanted', claimant);
        const tracker = trackerOf(target);
        const isSettled = release && change.ownership?.whose === 'ours';
        dependsOnSiblings ||= tracker?.application ? !application : Boolean(tracker) || !isSettled;
        // A second look is then certain, so nothing need be kept of this one.
        return known.length === 0 && dependsOnSiblings && siblings.size > 0 ? undefined : change;
      },
    });
  const first = await look(owner ? [{ ...siblingOf(owner), instance: undefined }] : []);
  // The wanted objects show which deployer is ours, and they may come last in the list.
  const { picked, absent } = dependsOnSiblings && siblings.size > 0 ? await look([...siblings.values()]) : first;
  const empty = names.length
    ? 'None of the names in "wanted" exists in the selection, so they may be mistyped'
    : '"wanted" is empty';
  const changes = await unlessAdopted(context.reader, picked);
  return { changes, findings: absent, empty: siblings.size > 0 ? undefined : empty };
}
