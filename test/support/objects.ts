import type { V1ObjectMeta } from '@kubernetes/client-node';

/** An object to send. */
export interface Manifest {
  apiVersion: string;
  kind: string;
  metadata: V1ObjectMeta;
  [field: string]: unknown;
}

/** An object as the server holds it. */
export interface KubeObject extends Manifest {
  metadata: V1ObjectMeta & { name: string; uid: string; resourceVersion: string };
  spec?: { replicas?: number; [field: string]: unknown };
  status?: {
    phase?: string;
    readyReplicas?: number;
    observedGeneration?: number;
    conditions?: { type: string; status: string }[];
    [field: string]: unknown;
  };
  data?: Record<string, string>;
}

export type Ref = { apiVersion: string; kind: string } & (
  | { name: string; namespace?: string }
  | { metadata: { name?: string; namespace?: string } }
);

export const hasCondition = (object: KubeObject | undefined, type: string) =>
  object?.status?.conditions?.some((each) => each.type === type && each.status === 'True') ?? false;
