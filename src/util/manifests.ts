import { loadAsGo } from './go-yaml.ts';

export function manifestsIn(bytes: Buffer): unknown[] {
  try {
    return loadAsGo(bytes.toString()).values;
  } catch {
    throw new SyntaxError('it is not valid YAML');
  }
}
