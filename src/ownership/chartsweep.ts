export * from './keep-marks.ts';
