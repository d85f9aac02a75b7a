import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { writeFiles } from '../cleanup.ts';
import { startDaemon } from './daemon.ts';
import { NODE_ADDRESS } from './pki.ts';
import { type Connection, images, type Site } from './provider.ts';
import { send } from './request.ts';
import { BRIDGE } from './sandbox.ts';

const NODE_NAME = 'test-node';

export const containerdSocket = (dir: string) => join(dir, 'containerd.sock');

const containerdConfig = (dir: string) => `version = 2
disabled_plugins = ["io.containerd.internal.v1.opt"]

[grpc]
address = "${containerdSocket(dir)}"

[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "${images.workload}"
# Neither AppArmor nor a lower OOM score can be had when the host is itself a container.
disable_apparmor = true
restrict_oom_score_adj = true
cni = { bin_dir = "/usr/lib/cni", conf_dir = "${dir}/network" }

# Starting and ending a pod calls the runtime many times, and crun needs far less processor time than runc.
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
options = { BinaryName = "crun" }
`;

const network = {
  cniVersion: '0.4.0',
  name: 'pods',
  plugins: [
    {
      type: 'bridge',
      bridge: BRIDGE,
      ipam: {
        type: 'host-local',
        ranges: [[{ subnet: `${NODE_ADDRESS.replace(/1$/, '0')}/16`, gateway: NODE_ADDRESS }]],
        routes: [{ dst: '0.0.0.0/0', gw: NODE_ADDRESS }],
      },
    },
  ],
};

const kubeletConfig = (dir: string) => ({
  apiVersion: 'kubelet.config.k8s.io/v1beta1',
  kind: 'KubeletConfiguration',
  containerRuntimeEndpoint: `unix://${containerdSocket(dir)}`,
  volumePluginDir: '/run/volume-plugins',
  authentication: { x509: { clientCAFile: join(dir, 'ca.crt') }, webhook: { enabled: false } },
  authorization: { mode: 'AlwaysAllow' },
  // Many tests run at once.
  maxPods: 500,
  kubeAPIQPS: 500,
  kubeAPIBurst: 1000,
  // The node is a guest: it manages none of the machine's resources.
  cgroupsPerQOS: false,
  enforceNodeAllocatable: [],
  evictionHard: {},
  failSwapOn: false,
  imageGCHighThresholdPercent: 100,
  localStorageCapacityIsolation: false,
  makeIPTablesUtilChains: false,
  oomScoreAdj: 0,
  resolvConf: '',
});

/** Starts containerd and the kubelet, and waits until pods can be scheduled. */
export async function startNode({ dir, bin }: Site, admin: Connection, kubeconfig: string): Promise<void> {
  writeFiles(dir, {
    'containerd.toml': containerdConfig(dir),
    'network/pods.conflist': JSON.stringify(network),
    'kubelet.json': JSON.stringify(kubeletConfig(dir)),
  });
  await startDaemon(dir, 'containerd', { config: 'containerd.toml' }).until(async () =>
    existsSync(containerdSocket(dir)),
  );
  const kubelet = startDaemon(dir, join(bin, 'kubelet'), {
    kubeconfig,
    config: 'kubelet.json',
    'hostname-override': NODE_NAME,
    'node-ip': NODE_ADDRESS,
  });
  await kubelet.until(async () => {
    const { spec, status } = JSON.parse((await send(admin, 'GET', `/api/v1/nodes/${NODE_NAME}`)).text);
    const conditions: { type: string; status: string }[] = status.conditions;
    return !spec.taints?.length && conditions.some(({ type, status }) => type === 'Ready' && status === 'True');
  });
}
