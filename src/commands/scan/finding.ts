// What a scan finds, and what mends it.

import type { Ref } from '../../kube/objects.ts';

/** The worst first. */
export const REASONS = [
  'dead-webhook',
  'dead-api',
  'pending-release',
  'stuck-rollout',
  'standing-hold',
  'duplicate-webhook',
  'leftover-hook',
  'orphaned',
] as const;

export type Reason = (typeof REASONS)[number];

/** A step as a plan writes it. */
export type StepFields = Record<string, unknown>;

export interface Mend {
  step: StepFields;
  /** A step that mends other findings too. The plan has it once, in place of their own. */
  shared?: StepFields;
  /** The run that the step belongs in. One that needs a release cannot be part of the plan. */
  run: { namespace: string; release?: string };
  /** The guards pass it, and it needs nobody's judgement. */
  planned: boolean;
}

export interface Finding extends Ref {
  reason: Reason;
  /** The evidence. */
  message: string;
  /** Something is failing because of it right now. */
  urgent?: boolean;
  /** The next step, in words. */
  next: string;
  mend?: Mend;
  /** Where no step helps: a command that does, or that shows more. */
  command?: ['chartsweep' | 'helm' | 'kubectl', ...string[]];
}

/** A phrase as a sentence. */
export const sentence = (text: string): string =>
  `${text.charAt(0).toUpperCase()}${text.slice(1)}${text.endsWith('.') ? '' : '.'}`;

const UNITS = [
  [86_400_000, 'd'],
  [3_600_000, 'h'],
  [60_000, 'm'],
] as const;

/** To the largest unit of which there are at least two. */
export function formatAge(ms: number): string {
  const [size, unit] = UNITS.find(([it]) => ms >= 2 * it) ?? [1000, 's'];
  return `${Math.floor(Math.max(0, ms) / size)}${unit}`;
}
