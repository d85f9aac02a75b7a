// Writes every generated file. A test fails when one is out of date.
import { withCleanup, writeFiles } from '../test/support/cleanup.ts';
import { projectRoot } from '../test/support/process.ts';
import { sourceFiles } from './generate/files.ts';
import { hookFiles } from './generate/hooks.ts';

writeFiles(projectRoot, sourceFiles());
// These are rendered by the chart, which needs the files above.
writeFiles(projectRoot, await withCleanup(hookFiles));
