import type { Client } from '../../kube/client.ts';
import type { KubeObject } from '../../kube/objects.ts';
import type { Address } from '../../kube/paths.ts';
/** All that is known of one kind of write. The dry run, the writer and recovery from a lost answer all ask it. */
export interface WriteVerb<W> {
  /** Sends it on the condition that the object is still as it was read. Gives the object as it then is, if it is left. */
  send(client: Client, address: Address, object: KubeObject, write: W): Promise<KubeObject | undefined>;
  /** Asks the server whether it would take the write, and throws if it never will. It stores nothing. */
  trial?(client: Client, address: Address, object: KubeObject, write: W): Promise<void>;
  /** Whether the server would store the object just as it is. It stores nothing. */
  isNoOp?(client: Client, address: Address, object: KubeObject, write: W): Promise<boolean>;
  /** Reads what `hasLanded` looks at. The default is the object's metadata. */
  read?(client: Client, address: Address, write: W): Promise<KubeObject | undefined>;
  /** Whether `live` is what this write makes of `before`. */
  hasLanded(write: W, before: KubeObject, live: KubeObject | undefined): boolean;
  /** How the server's answer falls short of what was asked. */
  unmet?(write: W, before: KubeObject, answer: KubeObject): string | undefined;
  /** What the report should add about the answer. */
  remark?(write: W, before: KubeObject, answer: KubeObject): string | undefined;
  /** What is left to do once it has landed. */
  finish?(client: Client, address: Address, live: KubeObject | undefined, write: W): Promise<void>;
  /** An object as the write would leave it, for a preflight. */
  assume(object: KubeObject, write: W): KubeObject | undefined;
}

export const isSameObject = (before: KubeObject, live: KubeObject | undefined): live is KubeObject =>
  live?.metadata.uid === before.metadata.uid;
