// `helm chartsweep preview RELEASE CHART` renders the chart by itself, and previews that.
import { MAX_RENDERED_BYTES } from '../../helm/rendered.ts';
import { codeOf, Failure, UsageError } from '../../util/errors.ts';
import { connect } from '../common/connect.ts';
import type { Host } from '../common/host.ts';
import { readInput } from '../common/input.ts';
import { preview, previewRendered } from '../preview/command.ts';
import type { PreviewFlags } from '../preview/options.ts';
import { withPipesRead } from './pipes.ts';
import { type Helm, render } from './render.ts';

/** A release's JSON has the chart's files and templates as well as the rendered text. */
const MOST_OUTPUT_BYTES = 4 * MAX_RENDERED_BYTES;

/** Warnings may come before Helm's error, and advice about its own flags after it. */
function errorIn(stderr: string): string {
  const from = stderr.slice(Math.max(0, stderr.search(/^Error: /m))).replace(/^Error: (UPGRADE FAILED: )?/, '');
  return (
    from
      .replace(/\nUse --debug .*/s, '')
      .trim()
      .replace(/\s*\n\s*/g, ' ') || 'it gave no reason'
  );
}

/** The Helm that has called the plugin. It finds its own global flags in the environment. */
function helmOf({ env }: Host, { namespace }: PreviewFlags, signal: AbortSignal, input?: Buffer): Helm {
  return async (args, more) => {
    const options = {
      env: { ...env, HELM_NAMESPACE: namespace, HELM_DEBUG: 'false', ...more },
      signal,
      maxBuffer: MOST_OUTPUT_BYTES,
    };
    const { execFile } = await import('node:child_process');
    return new Promise((resolve, reject) => {
      const child = execFile(env.HELM_BIN || 'helm', args, options, (error, output, stderr) => {
        if (!error) return resolve({ output });
        if (signal.aborted) return reject(signal.reason);
        // Node's message has the whole command line, and so the values.
        if (typeof error.code !== 'number')
          return reject(new Failure('error', `Helm could not be run: ${codeOf(error) ?? error.signal}.`));
        resolve({ output, error: errorIn(stderr) });
      });
      child.stdin?.on('error', () => {}).end(input);
    });
  };
}

export async function previewChart(host: Host, flags: PreviewFlags, ...args: string[]): Promise<number> {
  const [release = '', chart, ...helmFlags] = args;
  const { output: version } = await helmOf(host, flags, host.interrupted)(['version', '--short']);
  const major = version.startsWith('v3.') ? 3 : 4;
  if (chart === undefined) return preview(host, { helmVersion: major, ...flags }, release);
  const { storageDriver: driver } = flags;
  if (!driver) throw new UsageError(`chartsweep cannot read the records of HELM_DRIVER=${host.env.HELM_DRIVER}.`);
  const { server, stop, namespace } = connect(host, flags);
  const upgrade = { storage: { release, namespace, driver }, chart, major } as const;
  const { text, ...learned } = await withPipesRead(
    helmFlags,
    async (path) => (await readInput(host, path, MOST_OUTPUT_BYTES)).bytes,
    (words, input) => render(helmOf(host, flags, stop, input), server().client(stop), { ...upgrade, flags: words }),
  );
  const rendered = { bytes: Buffer.from(text), source: `the rendered ${chart}`, isWhole: true };
  return previewRendered(host, { ...flags, ...learned, release, helmVersion: major }, rendered);
}
