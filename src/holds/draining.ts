export { findJams, podsLeft } from './stopping.ts'; // moved
