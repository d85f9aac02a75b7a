export { backupRules } from './journal.ts'; // moved
