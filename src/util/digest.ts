import { createHash } from 'node:crypto';
import { isMapping } from './yaml.ts';

const inOrder = (_: string, value: unknown): unknown =>
  isMapping(value) ? Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1))) : value;

/** The SHA-256 of a value's JSON, whatever the order of its keys. Digests are stored, so this must never change. */
export const digestOf = (value: unknown): string =>
  createHash('sha256')
    .update(JSON.stringify(value, inOrder) ?? '')
    .digest('hex');
