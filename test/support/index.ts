// What most tests need. The demo and the benchmark run without vitest, so they import the files themselves.
export { type Api, api } from './api.ts';
export { chartPath, imageValues, parentChart } from './charts.ts';
export { onCleanup, tempDir, tempFile, unique } from './cleanup.ts';
export { helm, kubectl, kustomize } from './clients.ts';
export { cluster } from './cluster/facts.ts';
export { kubeconfigText } from './cluster/kubeconfig.ts';
export { images } from './cluster/provider.ts';
export { toolPath } from './cluster/tools.ts';
export { createCrd, installKeda } from './crds.ts';
export { eventually, untilRejected } from './eventually.ts';
export { type FaultProxy, faultProxy } from './fault-proxy.ts';
export type { Fault, FaultHook, ProxiedRequest } from './faults.ts';
export { namespace, serviceAccountKubeconfig, serviceAccountToken } from './namespaces.ts';
export { hasCondition, type KubeObject, type Manifest, type Ref } from './objects.ts';
export { projectRoot, type RunResult, run } from './process.ts';
export {
  chartsweep,
  type LogLine,
  type ProgramOptions,
  type ProgramResult,
  programPath,
  type Report,
  startChartsweep,
} from './program.ts';
export { expectExit, objectWrites, outcomes, runArgs, runPlan, runThoroughly } from './runs.ts';
export { secondApiServer } from './second-api-server.ts';
export { podTest, test } from './test.ts';
export { createService, setEndpoint, webhookConfiguration } from './webhooks.ts';
export { deployment, observed, podSpec, ready, replicasOf, statefulSet } from './workloads.ts';
