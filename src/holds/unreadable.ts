export { tryToRead } from './observe.ts'; // moved
