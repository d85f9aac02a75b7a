import { defineConfig } from 'vitest/config';

/** Each folder of tests is a project. docs/development.md says what goes where. */
const folder = (name: string, options = {}) => ({
  extends: true as const,
  test: { name, include: [`test/${name}/**/*.test.ts`], ...options },
});

const withCluster = {
  globalSetup: ['test/support/global-setup.ts'],
  // These tests are short of processor time and not of memory.
  execArgv: ['--max-semi-space-size=64'],
};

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
    testTimeout: 300_000,
    hookTimeout: 120_000,
    teardownTimeout: 60_000,
    projects: [folder('unit'), folder('offline'), folder('cluster', withCluster), folder('e2e', withCluster)],
  },
});
