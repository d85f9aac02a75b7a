import { createHash } from 'node:crypto';
import { projectRoot } from '../process.ts';

/** How to reach an API server. `ca` is PEM text. */
export interface Connection {
  server: string;
  ca: string;
  token: string;
}

/** What a provider tells about the cluster that it started. Plain data, so that other processes can attach. */
export interface Started {
  admin: Connection;
  hasPods: boolean;
  /** A command prefix and a kubeconfig that reach the API server with no relay in between. */
  inside: { prefix: string[]; kubeconfig: string };
  controllers: { pause: string[]; resume: string[] };
}

export interface Site {
  /** Holds everything of one cluster, and goes when the cluster does. */
  dir: string;
  /** Links to kubectl, helm3, helm4 and the other pinned programs. */
  bin: string;
  version: string;
}

export interface Provider {
  /** Gives the directories whose programs the cluster needs, after installing what is missing. */
  install(version: string): Promise<string[]>;
  /** Registers its own tear-down with `onCleanup`. */
  start(site: Site): Promise<Started>;
  /** Builds the project's Dockerfile from `source` and makes the image available to pods. */
  loadImage(site: Site, source: string): Promise<void>;
}

/** The quick tier does without a node and its images, which take most of a cluster's start. */
export const podsAreWanted = () => process.env.CHARTSWEEP_TEST_PODS !== 'false';

export const images = {
  /** Each checkout has its own tag, so that several can share a cluster. */
  chartsweep: `localhost/chartsweep:test-${createHash('sha256').update(projectRoot).digest('hex').slice(0, 8)}`,
  /** Busybox. By default it idles, and exits at once on SIGTERM. */
  workload: 'localhost/workload:test',
};

export const WORKLOAD_SETTINGS = `USER 65534:65534
ENTRYPOINT ["/bin/sh", "-c", "trap 'exit 0' TERM INT; while :; do sleep 86400 & wait; done"]
`;
