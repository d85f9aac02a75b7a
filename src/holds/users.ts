export { unlessUsed } from './shared-servers.ts'; // moved
