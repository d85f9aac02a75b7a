import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { projectRoot, run, toolPath } from '../support/index.ts';

test('the GitHub workflows pass actionlint', async () => {
  const dir = join(projectRoot, '.github/workflows');
  const files = readdirSync(dir).map((name) => join(dir, name));
  const result = await run(await toolPath('actionlint'), files, { cwd: projectRoot, allowFailure: true });
  expect(result).toMatchObject({ code: 0, stdout: '' });
});
