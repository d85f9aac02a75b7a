import { dump } from 'js-yaml';

export const base64 = (text: string) => Buffer.from(text).toString('base64');

/** A kubeconfig with one context. `user` is written as it stands. */
export function kubeconfigText({ server, ca }: { server: string; ca: string }, user: object, namespace?: string) {
  return dump(
    {
      apiVersion: 'v1',
      kind: 'Config',
      'current-context': 'test',
      clusters: [{ name: 'test', cluster: { server, 'certificate-authority-data': base64(ca) } }],
      users: [{ name: 'test', user }],
      contexts: [{ name: 'test', context: { cluster: 'test', user: 'test', ...(namespace && { namespace }) } }],
    },
    { lineWidth: -1 },
  );
}
