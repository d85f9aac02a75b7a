// Tells the claims that were there before a run from those made since, by what the run has seen and by no clock.
import { COUNT_STORE, claimsOn, type HoldStoreReader } from '../state/holds.ts';

export interface FirstLooks {
  /** A reader whose hold stores have `earlierRuns`. */
  over(stores: HoldStoreReader, kubeconfig: string | undefined): HoldStoreReader;
}

export function createFirstLooks(): FirstLooks {
  const seen = new Map<string, Set<string>>();
  return {
    over: (stores, kubeconfig) => ({
      async read(namespace, name = COUNT_STORE) {
        const keyOf = (place?: string): string => JSON.stringify([kubeconfig, name, place]);
        const read = (await stores.read(namespace, name)).map((store) => {
          // A hold store that an earlier look at every namespace did not find was empty then.
          const holds = seen.has(keyOf()) ? [] : store.content.holds;
          const earlierRuns =
            seen.get(keyOf(store.namespace)) ?? new Set(holds.flatMap(claimsOn).map(({ run }) => run));
          seen.set(keyOf(store.namespace), earlierRuns);
          return { ...store, earlierRuns };
        });
        if (namespace === undefined) seen.set(keyOf(), new Set());
        return read;
      },
    }),
  };
}
