export { ADDRESS_PERMISSIONS } from './fetching.ts'; // moved
