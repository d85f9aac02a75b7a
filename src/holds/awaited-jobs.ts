export { findUnfinished, waitsForJobs } from './migration.ts'; // moved
