export type { Effect } from './reading.ts'; // moved
export { beforeEdit, netEffect, refOfSaved } from './reading.ts'; // moved
