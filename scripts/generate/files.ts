import { facts } from './facts.ts';
import { manualFiles } from './manual.ts';
import { planSchema } from './plan-schema.ts';
import { templateFiles } from './template-names.ts';
import { callSchemaText, valuesSchema } from './values-schema.ts';

const json = (value: unknown): string => `${JSON.stringify(value, null, 2)}\n`;

/** The files that follow from the program's source, by path. */
export const sourceFiles = (): Record<string, string> => ({
  'plan.schema.json': json(planSchema()),
  'chart/values.schema.json': json(valuesSchema()),
  'chart/call.schema.json': `${callSchemaText()}\n`,
  'chart/facts.json': json(facts),
  ...manualFiles(),
  ...templateFiles(facts.version),
});
