import { afterAll, expect, test, vi } from 'vitest';

vi.resetModules();
vi.doMock('node:fs', async (original) => ({
  ...(await original<object>()),
  existsSync: (path: string) => path === '/var/run/secrets/kubernetes.io/serviceaccount/token',
}));
const { findConnection } = await import('../../src/kube/kubeconfig.ts');

afterAll(() => {
  vi.doUnmock('node:fs');
  vi.resetModules();
  vi.unstubAllEnvs();
});

test.for(['443', '80', '8080', '8001'])("a pod's token goes over TLS when the API server is on port %s", (port) => {
  const env = { KUBERNETES_SERVICE_HOST: '192.0.2.1', KUBERNETES_SERVICE_PORT: port };
  for (const [name, value] of Object.entries(env)) vi.stubEnv(name, value);
  expect(findConnection({}, env).cluster).toMatchObject({ server: `https://192.0.2.1:${port}`, skipTLSVerify: false });
});
