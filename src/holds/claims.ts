export { takenIn, uidOf } from './steps.ts'; // moved
