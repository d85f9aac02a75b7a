import { YAMLException } from 'js-yaml';

const MOST_REPAIRS = 200;
/** Each repair parses the text again, so a long text gets fewer. */
const MOST_CHARACTERS_PARSED = 2_000_000;
const INDENT = ' '.repeat(64);

/**
 * Parses YAML as Helm and kubectl do, which let brackets and quotes continue at any indentation:
 *
 *     names: [
 *       web,
 *     ]
 *
 * js-yaml does not, so each line that it objects to is indented. Inside brackets and quotes that changes no meaning.
 */
export function withAnyIndentation<T>(text: string, parse: (text: string) => T): T {
  const repairs = Math.min(MOST_REPAIRS, MOST_CHARACTERS_PARSED / text.length);
  let [repaired, first]: [string, unknown] = [text, undefined];
  for (let count = 0; ; count++) {
    try {
      return parse(repaired);
    } catch (error) {
      // When repairs do not help, a bracket or a quote is likely left open, and the first error is nearest to it.
      first ??= error;
      const deficient = error instanceof YAMLException && error.reason === 'deficient indentation';
      if (!deficient || !error.mark || count >= repairs) throw first;
      const { position } = error.mark;
      repaired = repaired.slice(0, position) + INDENT + repaired.slice(position);
    }
  }
}
