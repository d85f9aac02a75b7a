export { checkLeftRunning, LEFT_RUNNING_PERMISSIONS } from './strictness.ts'; // moved
