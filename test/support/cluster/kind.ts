import { createHash } from 'node:crypto';
import { join } from 'node:path';
import { onCleanup } from '../cleanup.ts';
import { run } from '../process.ts';
import { images, type Provider, type Site, WORKLOAD_SETTINGS } from './provider.ts';
import { condaPackage, PINNED } from './tools.ts';

const CONFIG = `apiVersion: kind.x-k8s.io/v1alpha4
kind: Cluster
kubeadmConfigPatches:
  - |
    kind: KubeletConfiguration
    maxPods: 250
`;

const clusterName = ({ dir }: Site) => `chartsweep-${createHash('sha256').update(dir).digest('hex').slice(0, 8)}`;
const kind = (site: Site, args: string[], input?: string) =>
  run(join(site.bin, 'kind'), [...args, '--name', clusterName(site)], { input });

export const kindProvider: Provider = {
  install: async () => [await condaPackage(PINNED.kind)],

  async start(site) {
    const kubeconfig = join(site.dir, 'direct.kubeconfig');
    const own = `--kubeconfig=${kubeconfig}`;
    onCleanup(() => kind(site, ['delete', 'cluster', own]));
    const image = `--image=kindest/node:v${site.version}`;
    await kind(site, ['create', 'cluster', own, image, '--config=-', '--wait=3m'], CONFIG);

    // The fault proxy can pass a token on, but not kind's client certificate.
    const kubectl = async (args: string) => (await run(join(site.bin, 'kubectl'), [own, ...args.split(' ')])).stdout;
    await kubectl('create serviceaccount test-admin --namespace=kube-system');
    await kubectl(
      'create clusterrolebinding test-admin --clusterrole=cluster-admin --serviceaccount=kube-system:test-admin',
    );
    const token = (await kubectl('create token test-admin --namespace=kube-system --duration=720h')).trim();
    const { cluster } = JSON.parse(await kubectl('config view --raw --output=json')).clusters[0];
    const ca = Buffer.from(cluster['certificate-authority-data'], 'base64').toString();

    const node = `${clusterName(site)}-control-plane`;
    const signal = (name: string) => ['docker', 'exec', node, 'pkill', `-${name}`, '-x', 'kube-controller'];
    return {
      admin: { server: cluster.server, ca, token },
      hasPods: true,
      inside: { prefix: [], kubeconfig },
      controllers: { pause: signal('STOP'), resume: signal('CONT') },
    };
  },

  async loadImage(site, source) {
    await run('docker', ['build', '--tag', images.workload, '-'], { input: `FROM busybox:1.37\n${WORKLOAD_SETTINGS}` });
    await run('docker', ['build', '--tag', images.chartsweep, source]);
    await kind(site, ['load', 'docker-image', images.workload, images.chartsweep]);
  },
};
