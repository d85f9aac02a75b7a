export { earlyStartWarnings } from './controller-warnings.ts'; // moved
export { passedHooks } from './migration.ts'; // moved
