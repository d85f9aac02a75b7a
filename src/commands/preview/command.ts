import { MAX_RENDERED_BYTES } from '../../helm/rendered.ts';
import { UsageError } from '../../util/errors.ts';
import { connect } from '../common/connect.ts';
import { EXIT, type Host, painter, print, usesColour } from '../common/host.ts';
import { readInput } from '../common/input.ts';
import { isVerbose } from '../common/report.ts';
import { decisiveIn, previewOf } from './index.ts';
import { checkIsWhole, isFromHelm, releaseIn } from './input.ts';
import { readHelmsOutput } from './jobs.ts';
import { previewAsMarkdown } from './markdown.ts';
import type { PreviewFlags } from './options.ts';
import { planOf } from './plan.ts';
import { renderPreview } from './text.ts';

/** Previews what Helm has rendered, prints the result, and gives the exit code. */
export async function previewRendered(
  host: Host,
  flags: PreviewFlags,
  { bytes, source, isWhole }: { bytes: Uint8Array; source: string; isWhole?: boolean },
): Promise<number> {
  const isHooksOnly = Boolean(flags.hooksOnly || flags.event);
  if (isHooksOnly && flags.output === 'plan')
    throw new UsageError('"-o plan" needs the forecast. Leave out --hooks-only and --event.');
  const input = readHelmsOutput(bytes, source, { needsJob: isHooksOnly, isWhole });
  const { name, namespace } = releaseIn(input, flags);
  const wantsForecast =
    !isHooksOnly && Boolean(name) && (isFromHelm(input) || Boolean(flags.release) || input.jobs.length === 0);
  if (wantsForecast) checkIsWhole(input);
  const connected = connect(host, flags);
  // The preflights' own lines would read as if runs were under way, and the result has all that they say.
  const log = connected.log.child({}, { level: ['trace', 'debug'].includes(flags.logLevel) ? 'debug' : 'silent' });
  const release = { name, namespace: namespace ?? connected.namespace };
  const result = await previewOf({ input, release, flags, wantsForecast }, { ...connected, log });
  const blockers = result.blockers?.map(({ step: _, ...blocker }) => blocker);
  const decisive = decisiveIn(result, flags);
  print(host, flags, { kind: 'Preview', ...result, blockers }, () => {
    if (flags.output === 'plan') return planOf(result);
    if (flags.output === 'markdown') return previewAsMarkdown(result, decisive);
    return renderPreview(result, decisive, painter(usesColour(host)), isVerbose(flags));
  });
  return EXIT[result.status];
}

export const preview = async (host: Host, flags: PreviewFlags, path?: string): Promise<number> =>
  previewRendered(host, flags, await readInput(host, path, MAX_RENDERED_BYTES));
