// Checks a file that holds plans, whichever of three forms it has. It needs no cluster.

import { looksRendered } from '../helm/rendered.ts';
import { MAX_PLAN_BYTES, parsePlan } from '../plan/plan.ts';
import type { HookEvent } from '../util/events.ts';
import { decodeText } from '../util/text.ts';
import { readYaml, YamlError } from '../util/yaml.ts';
import { neverRestored } from './preview/advice.ts';
import { readHelmsOutput } from './preview/jobs.ts';
import { type Checked, checkValues, type Names, sectionsOf } from './values.ts';

export interface CheckedFile extends Checked {
  form: 'plan' | 'values' | 'rendered';
}

function documentIn(text: string): unknown {
  try {
    return readYaml(text);
  } catch (error) {
    // Reading it as a plan says where the mistake is.
    if (!(error instanceof YamlError)) throw error;
    return undefined;
  }
}

/** Throws every mistake in it. */
export function checkFile(bytes: Uint8Array, source: string, flags: Names & { event?: HookEvent }): CheckedFile {
  const text = decodeText(bytes);
  if (looksRendered(text)) {
    const { jobs, warnings } = readHelmsOutput(bytes, source);
    // Each of a chart's Jobs carries the whole plan.
    const plans = [...new Map(jobs.map(({ planText, plan }) => [planText, plan])).values()];
    return { form: 'rendered', plans, warnings: [...warnings, ...neverRestored(jobs)] };
  }
  const document = bytes.length <= MAX_PLAN_BYTES ? documentIn(text) : undefined;
  const sections = sectionsOf(document);
  if (sections.length === 0)
    return { form: 'plan', plans: [parsePlan(bytes, source, { needsEvents: Boolean(flags.event) })], warnings: [] };
  const { plans, warnings } = checkValues(document, sections, text, source, flags);
  const placed = plans.map((plan, index) => ({
    plan,
    onEvents: (sections[index]?.values.mode ?? 'hooks') === 'hooks',
  }));
  return { form: 'values', plans, warnings: [...warnings, ...neverRestored(placed)] };
}
