export type { Reach } from './release.ts'; // moved
export { holdMatcher, storeNamesOf } from './steps.ts'; // moved
