// Finds the holds on shared servers. Their last user to stop takes them, and any user that starts ends them.

import type { HoldSpec, Scope } from '../change/change.ts';
import { isHeldByFields } from '../change/needs.ts';
import { namespaceOf } from '../change/selection.ts';
import { concurrently } from '../kube/concurrently.ts';
import {
  type Claim,
  COUNT_LEDGER,
  FIELD_LEDGER,
  type Hold,
  type Ledger,
  type LedgerReader,
  type SharedServer,
} from '../state/holds.ts';
import { formatSelector, labelMatcher } from '../syntax/selector.ts';
import { tryToRead } from './unreadable.ts';
import { DEFAULT_RESOURCES } from './workloads.ts';

/** Some claims to release in one ledger. */
export interface Reach {
  ledger: Ledger;
  matches?(hold: Hold, claim: Claim): boolean;
  /** Whether a user of this shared server is starting, which ends the claims of all its users. */
  starts?(hold: Hold): boolean;
  /** A look at every namespace found the ledger, and nothing says that it has such claims. */
  byChance?: boolean;
  /** What to add if the ledger cannot be read. */
  advice?: string;
}

/** Filters go by what was recorded when the hold was taken. */
export function holdMatcher({ resources, names, release, selector }: HoldSpec): (hold: Hold) => boolean {
  const hasLabels = labelMatcher(selector);
  return (hold) =>
    (resources?.includes(hold.resource) ?? true) &&
    (names?.includes(hold.name) ?? true) &&
    (!release || hold.release === release) &&
    hasLabels(hold.labels);
}

/** The ledgers that a step's types are held in. */
export const ledgerNamesOf = ({ resources = DEFAULT_RESOURCES, ...spec }: HoldSpec): string[] => [
  ...new Set(resources.map((resource) => (isHeldByFields(spec, resource) ? FIELD_LEDGER : COUNT_LEDGER))),
];

/** The shared servers that a plan stops. */
export function serversOf(scope: Scope): SharedServer[] {
  return scope.takers.flatMap((taker) => {
    const { unlessUsedBy, resources = DEFAULT_RESOURCES, names, selector, release } = taker;
    const namespace = namespaceOf(taker, scope);
    return unlessUsedBy ? { namespace, resources, names, release, selector: selector && formatSelector(selector) } : [];
  });
}

/** The servers that the holders of these claims use. */
export async function reachServers(ledgers: LedgerReader, claims: Claim[]): Promise<Reach[]> {
  const servers = new Map(claims.flatMap(({ uses = [] }) => uses).map((it) => [JSON.stringify(it), it]));
  const places = [...servers.values()].flatMap((server) => ledgerNamesOf(server).map((name) => ({ server, name })));
  const reaches = await concurrently(places, async ({ server, name }) =>
    (await tryToRead(ledgers, server.namespace, name)).map(
      (ledger): Reach => ({
        ledger,
        starts: holdMatcher(server),
        byChance: !server.namespace && Boolean(ledger.namespace),
        advice: 'A shared server that is held there may still be stopped.',
      }),
    ),
  );
  return reaches.flat();
}
