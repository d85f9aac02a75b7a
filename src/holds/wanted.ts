export { APPLIED, wantedBy } from './manifests.ts'; // moved
