// The program inside the private namespaces. When it ends, the kernel ends everything else in them.
import { once } from 'node:events';
import { connect, type Server } from 'node:net';
import { startApiServer, startControllers } from './control-plane.ts';
import { startNode } from './node.ts';
import { NODE_ADDRESS } from './pki.ts';
import type { Site } from './provider.ts';
import { prepareSandbox } from './sandbox.ts';

const API_PORT = 443;

process.on('disconnect', () => process.exit());
// A socket stays in the network namespace where it was made, so this listener is a way in from the host.
const [site, listener] = (await once(process, 'message')) as [Site, Server];
listener.on('connection', (outer) => {
  const inner = connect({ host: '127.0.0.1', port: API_PORT, noDelay: true });
  outer.setNoDelay().pipe(inner).pipe(outer);
  inner.on('error', () => outer.destroy());
  // What the server still sends has no reader then, and would keep its socket open for ever.
  outer.on('error', () => {}).on('close', () => inner.destroy());
});

await prepareSandbox();
const flags = {
  'secure-port': API_PORT,
  'bind-address': '0.0.0.0',
  'advertise-address': NODE_ADDRESS,
  'kubelet-preferred-address-types': 'InternalIP',
  'kubelet-client-certificate': 'client.crt',
  'kubelet-client-key': 'client.key',
};
const { admin, kubeconfig } = await startApiServer(site, flags, '/run/etcd');
const controllersPid = startControllers(site, kubeconfig);
await startNode(site, admin, kubeconfig);
process.send?.({ admin, kubeconfig, controllersPid });
