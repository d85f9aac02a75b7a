export { stillHeld } from './stopping.ts'; // moved
