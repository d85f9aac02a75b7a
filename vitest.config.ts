import { defineConfig } from 'vitest/config';

export default defineConfig({
  test: {
    // Cluster tests mostly wait, so even two cores keep a dozen of them going.
    maxWorkers: 3,
    maxConcurrency: 4,
    // A worker serves many files, so a file that mocks a module or changes a global has to put it back.
    isolate: false,
    // Each test has its own namespace and files. Vitest reads this here only, and not in a project.
    sequence: { concurrent: true },
    setupFiles: ['test/support/setup-file.ts'],
    hookTimeout: 120_000,
    teardownTimeout: 60_000,
    projects: [
      { extends: true, test: { name: 'unit', include: ['test/unit/**/*.test.ts'], testTimeout: 300_000 } },
      {
        extends: true,
        test: {
          name: 'cluster',
          include: ['test/cluster/**/*.test.ts'],
          globalSetup: ['test/support/global-setup.ts'],
          testTimeout: 300_000,
        },
      },
    ],
  },
});
