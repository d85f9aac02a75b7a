import { kindOf } from '../resources/index.ts';
import type { Target } from './change.ts';
import type { SetSpec } from './set-field.ts';

/** Removes the fields that cannot stay beside `set`. Left to the server, they would go unsaved or fail the write. */
export const clearedBy = ({ type, object }: Target, set: SetSpec): SetSpec =>
  Object.fromEntries((kindOf(type).clearedBy?.(object, set) ?? []).map((pointer) => [pointer, null]));
