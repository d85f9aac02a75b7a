import { toJsonSchema } from '@valibot/to-json-schema';
import { actions, planSchemaWith, stepSchema } from '../../src/plan/schema.ts';

export interface Schema {
  properties?: Record<string, Schema>;
  items?: Schema;
  [keyword: string]: unknown;
}

export function planSchema(): Schema {
  const converted = toJsonSchema(planSchemaWith(stepSchema), { typeMode: 'output', errorMode: 'ignore' });
  // The copy shares no node, so each can be edited on its own.
  const schema: Schema = JSON.parse(JSON.stringify(converted));
  const step = schema.properties?.steps?.items;
  if (!step?.properties) throw new Error("The plan's schema has no steps");
  for (const key of Object.keys(actions)) {
    // As a type, not an anyOf, so that a validator names the mistake and does not add "is not null either".
    const [spec] = (step.properties[key]?.anyOf ?? []) as Schema[];
    if (!spec) throw new Error(`${key} is not nullable`);
    step.properties[key] = { ...spec, type: (spec.required as string[]).length ? 'object' : ['object', 'null'] };
  }
  step.oneOf = Object.keys(actions).map((key) => ({ required: [key] }));
  return { title: 'chartsweep plan', ...schema };
}
