export { stillRunning } from './stopping.ts'; // moved
