export { hasEndedWell, isGoodEnding, isStillHeld } from './holders.ts'; // moved
