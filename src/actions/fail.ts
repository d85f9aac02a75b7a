import { Refusal } from '../util/errors.ts';
import * as f from '../util/fields.ts';
import type { Action } from './action.ts';

const schema = f.object({ message: f.required(f.text(), 'What the user reads: why, and what to do next.') });

export const fail: Action<f.Infer<typeof schema>> = {
  description: 'Refuse the run with a message, before any write. Give the step a "when".',
  schema,
  permissions: [],
  whenUndecided: 'refuse',
  // A report has one line for each message.
  decide: ({ message }) => Promise.reject(new Refusal('fail', message.trim().split(/\r?\n/).join(' '))),
};
