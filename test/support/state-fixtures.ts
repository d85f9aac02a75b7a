// What the documents in test/fixtures/state were made with.
export const FIXTURE_NAMESPACE = 'chartsweep-fixtures';

export const ENCODINGS = ['plain', 'gzipped'] as const;
export type Encoding = (typeof ENCODINGS)[number];

/** It uses every kind of field that goes into the key of `once: true`. */
export const ONCE_STEP = {
  name: 'tidy',
  once: true,
  allow: ['volume-loss', 'no-backup'],
  delete: { resources: ['configmaps'], selector: { tier: 'old', app: 'shop' }, cascade: 'orphan', maxDeletes: 5 },
};
