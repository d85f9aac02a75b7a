import { succeeds } from '../process.ts';
import { kindProvider } from './kind.ts';
import { local, whyNoPods } from './local.ts';
import { podsAreWanted } from './provider.ts';

export const providers = { local, kind: kindProvider };
export type ProviderName = keyof typeof providers;

const NOTHING_FITS =
  'The cluster tests need micromamba on PATH and one of: Docker, running, for a kind cluster; ' +
  'or Linux, for a local one (as root on Debian with cgroup v1 to run pods too). See docs/development.md.';

export async function selectProvider(): Promise<ProviderName> {
  const asked = process.env.CHARTSWEEP_TEST_PROVIDER || undefined;
  if (asked && !(asked in providers)) throw new Error(`CHARTSWEEP_TEST_PROVIDER is "${asked}"; use local or kind.`);
  const localServes = podsAreWanted() ? !whyNoPods() : process.platform === 'linux';
  if (asked !== 'kind' && localServes) return 'local';
  if (asked !== 'local' && (await succeeds('docker', ['info']))) return 'kind';
  if (asked === 'kind' || process.platform !== 'linux') throw new Error(NOTHING_FITS);
  if (process.env.CI === 'true') throw new Error(`CI must run every test, but ${whyNoPods()}. ${NOTHING_FITS}`);
  return 'local';
}
