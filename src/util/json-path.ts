// kubectl's JSONPath, read by a library for the standard one.

import { exec, type JsonValue } from 'jsonpath-rfc9535';

/** Quoted text, a decimal number, or a key after one or two dots. */
const TOKEN = /"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|(?<=[\s=<>-])\d+\.\d+|(\.\.?)((?:\\.|[^\s.[\]()=!<>&|,*{}\\])+)/g;

/** kubectl also takes a path with no `$` or no first dot, and keys with `-`, `/` or an escaped dot. */
function standardForm(path: string): string {
  const rooted = `$${path
    .trim()
    .replace(/^\$/, '')
    .replace(/^(?![.[])/, '.')}`;
  return rooted.replace(TOKEN, (token, dots?: string, key = '') =>
    dots ? `${dots === '..' ? dots : ''}[${JSON.stringify(key.replace(/\\(.)/g, '$1'))}]` : token,
  );
}

export interface Match {
  value: unknown;
  path: (string | number)[];
}

export function matchesOf(root: unknown, path: string): Match[] {
  const matches: Match[] = [];
  exec(root as JsonValue, standardForm(path), (value, keys) => {
    if (value !== null && value !== undefined) matches.push({ value, path: [...keys] });
  });
  return matches;
}

export function checkJsonPath(path: string): void {
  if (/^\s*range\s/.test(path))
    throw new SyntaxError(`{${path}} is not a valid JSONPath here. Use [*] in place of range`);
  try {
    matchesOf({}, path);
  } catch {
    throw new SyntaxError(`{${path}} is not a valid JSONPath. Write it as for kubectl, such as {.status.phase}`);
  }
}
