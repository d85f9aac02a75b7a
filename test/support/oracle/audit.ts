// What the API server itself has recorded of the user `audited`. Only the local provider keeps that log.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { tempFile } from '../cleanup.ts';
import { cluster } from '../cluster/facts.ts';
import { kubeconfigText } from '../cluster/kubeconfig.ts';
import type { Connection } from '../cluster/provider.ts';

export const kubeconfigOfAudited = (admin: Connection) =>
  tempFile('kubeconfig', kubeconfigText(admin, { token: `${admin.token}-audited` }));

export const auditedKubeconfig = () =>
  cluster.provider === 'local' ? kubeconfigOfAudited(cluster.admin) : cluster.kubeconfig;

/** The writes in the log of the server in `dir`, whose address or body has `mark`. */
export function auditedWrites(dir: string, mark = '') {
  const lines = readFileSync(join(dir, 'audit.log'), 'utf8').split('\n').slice(0, -1);
  const writes = lines
    .filter((line) => line.includes(mark))
    .map((line) => JSON.parse(line))
    // A review is a question, which the server does not store.
    .filter(
      ({ verb, objectRef }) => !/^(get|list|watch)$/.test(verb) && !objectRef?.resource.startsWith('selfsubject'),
    );
  // A deletion that has a body takes its options from there alone.
  const isDry = ({ verb, requestURI, requestObject }) =>
    verb.startsWith('delete') && requestObject
      ? requestObject.dryRun?.[0] === 'All'
      : /[?&]dryRun=All(&|$)/.test(requestURI);
  const lineOf = ({ verb, requestURI }) => `${verb} ${requestURI}`;
  return { dry: writes.filter(isDry).map(lineOf), real: writes.filter((it) => !isDry(it)).map(lineOf) };
}
