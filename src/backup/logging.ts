export { forTheLog } from './saving.ts'; // moved
