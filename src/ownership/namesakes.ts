// Tells apart releases that have one name. A release is its name and its namespace, which is called its home here.

import { describeRelease, markedRelease } from '../helm/marks.ts';
import { Refusal } from '../util/errors.ts';
import { listSome } from '../util/text.ts';
import { applicationOf, type Tracker, type Typed } from './trackers.ts';

/** What an object shows of its release. Objects that show the same share one. */
export interface Trace {
  namespace?: string;
  /** Where a deployer's marks say that the release is. */
  home?: string;
  application?: string;
  /** The marks alone show that it is not the run's release. */
  isAnothers: boolean;
}

interface Namesakes {
  /** Notes a selected object. */
  see(target: Typed): Trace;
  /** Which of the traces are not the release's. It refuses if several releases match and none is the run's. */
  settle(): { excluded: Set<Trace>; warnings: string[] };
}

/** `place` is the one namespace that the step looks in, if it does. `own` is the Application that deploys the run. */
export function createNamesakes(
  name: string,
  run: { namespace: string; release?: string },
  place?: string,
  own?: Tracker,
): Namesakes {
  const ownHome = name === run.release ? run.namespace : undefined;
  const traces = new Map<string, Trace>();

  function markedHome(target: Typed, tracker: Tracker | undefined): string | undefined {
    const { namespace } = target.object.metadata;
    if (tracker && tracker.title === own?.title) return ownHome;
    // On a namespaced object, Argo CD's mark has only the object's own namespace.
    return markedRelease(target.object)?.namespace ?? (namespace ? undefined : tracker?.application?.home);
  }

  /** One Application deploys one release, wherever its objects are. */
  function deployedHome(trace: Trace, all: Trace[]): string | undefined {
    if (trace.home || !trace.application) return trace.home;
    const same = all.filter(({ application }) => application === trace.application);
    const atHome = same.find(({ namespace }) => namespace === ownHome);
    const isNamed = !own && place && ownHome;
    return same.find(({ home }) => home)?.home ?? (atHome || isNamed ? ownHome : undefined) ?? same[0]?.namespace;
  }

  return {
    see(target) {
      const tracker = applicationOf(target);
      const [{ namespace }, home] = [target.object.metadata, markedHome(target, tracker)];
      const key = `${namespace} ${home} ${tracker?.title}`;
      const isAnothers = Boolean(ownHome && home && home !== ownHome);
      const trace = traces.get(key) ?? { namespace, home, application: tracker?.title, isAnothers };
      traces.set(key, trace);
      return trace;
    },

    settle() {
      const all = [...traces.values()];
      const homes = new Map(all.map((it) => [it, deployedHome(it, all)]));
      const [excluded, unmarked] = [new Set<Trace>(), new Set<string>()];
      // Pods and claims have only the label. They are of the release whose marks their namespace has.
      for (const trace of all.filter((it) => !homes.get(it))) {
        const { namespace } = trace;
        if (!namespace || namespace === ownHome) continue;
        const beside = new Set(
          all.flatMap((it) => (it.namespace === namespace && (it.home || it.application) && homes.get(it)) || []),
        );
        if (beside.size === 0 && place) continue;
        if (beside.size === 0) unmarked.add(namespace);
        homes.set(trace, beside.size === 1 ? [...beside][0] : namespace);
      }
      const found = [...new Set([...homes.values()].flatMap((home) => home ?? []))].sort();
      if (!ownHome && found.length > 1) {
        const releases = listSome(
          found.map((namespace) => describeRelease({ name, namespace })),
          20,
        );
        throw new Refusal(
          'ambiguous',
          `"release: ${name}" matches more than one release: ${releases}. For one of them, pass --release ${name} ` +
            `and its namespace in -n. For all of them, use a "selector" instead.`,
        );
      }
      for (const [trace, home] of homes) if (ownHome && home && home !== ownHome) excluded.add(trace);
      const warning =
        `"release: ${name}" leaves out what has only its label in ${listSome([...unmarked].sort(), 20)}, which may be ` +
        'of another release of that name. To include it, use a "selector" instead.';
      return { excluded, warnings: ownHome && unmarked.size > 0 ? [warning] : [] };
    },
  };
}
