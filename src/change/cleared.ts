export { clearedBy } from './set-field.ts';
