export { RELEASING } from './holders.ts'; // moved
export type { Releasing } from './restore.ts'; // moved
export { reachOf, releaseIn, STILL_HELD, STOP_ITS_CONTROLLER } from './restore.ts'; // moved
