export { afterExpiry } from './space.ts'; // moved
