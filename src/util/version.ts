// Chart versions, and ranges of them in Helm's syntax.
import { coerce, satisfies, validRange } from 'semver';

/** Helm leaves pre-releases out of a range. An upgrade from one needs the same steps as any other. */
const OPTIONS = { includePrerelease: true };
const LONGEST_RANGE = 256;

interface Comparison {
  range: string;
  negated: boolean;
}

/** Helm also writes commas, `=>`, `=<` and `!=`, which semver lacks. */
function comparisonsOf(alternative: string): Comparison[] {
  return alternative
    .replace(/=([<>])/g, '$1=')
    .split(',')
    .flatMap((part) => {
      const excluded = [...part.matchAll(/!=\s*(\S*)/g)].map(([, range = '']) => ({ range, negated: true }));
      const rest = part.replace(/!=\s*\S*/g, '').trim();
      return rest || excluded.length === 0 ? [{ range: rest, negated: false }, ...excluded] : excluded;
    });
}

const alternativesOf = (range: string): Comparison[][] => range.split('||').map(comparisonsOf);

export function parseRange(text: string): string {
  if (text.length > LONGEST_RANGE) throw new SyntaxError(`is longer than the limit of ${LONGEST_RANGE} characters`);
  // To semver an empty range is every version.
  const isValid = ({ range }: Comparison): boolean => range !== '' && validRange(range, OPTIONS) !== null;
  if (alternativesOf(text).flat().every(isValid)) return text;
  throw new SyntaxError(`${JSON.stringify(text)} is not a range of versions, such as "<2.0.0" or ">=1.2, <2"`);
}

export function isInRange(version: string, range: string): boolean {
  const holds = (it: Comparison): boolean => satisfies(version, it.range, OPTIONS) !== it.negated;
  return alternativesOf(range).some((comparisons) => comparisons.every(holds));
}

/** A version in full. Helm also takes `v1.2`, and zeros in front, as in `2024.01.5`. */
export function readVersion(text: string): string | undefined {
  if (!/^v?\d+(\.\d+){0,2}([-+]|$)/.test(text)) return undefined;
  return coerce(text.replace(/(?<=^v?|[.-])0+(?=\d)/g, ''), OPTIONS)?.version;
}
