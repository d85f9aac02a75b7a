export type { Content } from './record.ts';
