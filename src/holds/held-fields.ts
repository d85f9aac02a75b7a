export { valueInWords } from './fields.ts'; // moved
