export type { FirstLooks } from './holders.ts'; // moved
export { createFirstLooks } from './holders.ts'; // moved
