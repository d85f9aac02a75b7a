// Writes every generated file. A test fails when one is out of date.
import { writeFiles } from '../test/support/cleanup.ts';
import { projectRoot } from '../test/support/process.ts';
import { sourceFiles } from './generate/files.ts';

writeFiles(projectRoot, sourceFiles());
