export type { Taken } from './holders.ts'; // moved
export { addHolder, noteEnded, placesIn } from './holders.ts'; // moved
