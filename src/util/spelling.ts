import { distance } from 'fastest-levenshtein';

/** The candidate that a mistyped word most likely stands for, if any is close. */
export function nearest(word: string, candidates: readonly string[], limit?: number): string | undefined {
  if (word.length > 256) return undefined;
  let best: string | undefined;
  let bestDistance = (limit ?? Math.max(2, Math.floor(word.length / 3))) + 1;
  for (const candidate of candidates) {
    const edits = distance(word.toLowerCase(), candidate.toLowerCase());
    if (edits < bestDistance) [best, bestDistance] = [candidate, edits];
  }
  return best;
}

/** The sentence that follows an unknown word. */
export function suggest(word: string, candidates: readonly string[]): string {
  const begun = word.length >= 4 ? candidates.find((candidate) => candidate.startsWith(word)) : undefined;
  const guess = nearest(word, candidates) ?? begun;
  return guess ? `Did you mean "${guess}"?` : `Expected one of: ${candidates.join(', ')}.`;
}

/** The name that `name` is surely a slip for: one that is all but the same, or has it after a slash. `app-2` is none for `app-1`. */
export function meantBy(name: string, names: readonly string[]): string | undefined {
  const withoutDigits = (text: string): string => text.replace(/\d+/g, '');
  const others = names.filter((it) => withoutDigits(it) !== withoutDigits(name));
  const last = name.slice(name.lastIndexOf('/') + 1);
  return (
    others.find((it) => it.endsWith(`/${name}`)) ?? nearest(name, others, Math.min(2, Math.floor(last.length / 3)))
  );
}
