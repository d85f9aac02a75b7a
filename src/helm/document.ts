export type { ManifestEntry } from './manifest.ts';
