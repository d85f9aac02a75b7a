export type { Restoring } from './restore.ts'; // moved
export { release } from './restore.ts'; // moved
