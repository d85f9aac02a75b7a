export type { StandingHold } from './observe.ts'; // moved
export { listHolds, readHoldStores } from './observe.ts'; // moved
