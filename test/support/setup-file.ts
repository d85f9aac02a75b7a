import { afterAll, aroundEach } from 'vitest';
import { cleanUp, withCleanup } from './cleanup.ts';

aroundEach((runTest) => withCleanup(runTest));
afterAll(() => cleanUp());
