import { once } from 'node:events';
import { createServer } from 'node:http';
import { type AddressInfo, connect } from 'node:net';
import { type Duplex, pipeline } from 'node:stream';
import { onCleanup } from './cleanup.ts';

/** A company's HTTP proxy. Whatever host it is asked for, its tunnels lead to this port on loopback. */
export async function connectProxy(port: number) {
  const tunnels: { target?: string; authorization?: string }[] = [];
  const sockets = new Set<Duplex>();
  const server = createServer().on('connect', ({ url, headers }, socket) => {
    tunnels.push({ target: url, authorization: headers['proxy-authorization'] });
    sockets.add(socket);
    socket.write('HTTP/1.1 200 OK\r\n\r\n');
    pipeline(socket, connect(port, '127.0.0.1'), socket, () => {});
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onCleanup(() => {
    for (const socket of sockets) socket.destroy();
    server.close();
  });
  return { address: `127.0.0.1:${(server.address() as AddressInfo).port}`, tunnels };
}
