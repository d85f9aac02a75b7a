import { parseLabelKey, parseLabelValue } from './names.ts';

/** As a plan holds it: kubectl's syntax, or labels that must all match. */
export type Selector = string | Record<string, string>;

interface Requirement {
  key: string;
  operator: 'in' | 'notin' | 'exists' | 'absent' | '<' | '>';
  values: string[];
}

const WORD = '[^\\s!=<>(),]';
const PRESENCE = new RegExp(`^(!?)\\s*(${WORD}+)$`);
const COMPARISON = new RegExp(`^(${WORD}+)\\s*(==|=|!=|<|>)\\s*(${WORD}*)$`);
const SET = new RegExp(`^(${WORD}+)\\s+(in|notin)\\s*\\(([^()]*)\\)$`);
/** A term and the comma after it. A comma inside parentheses belongs to a set. */
const TERM = /((?:\([^()]*\)|[^,])*),/g;
const MAX_LENGTH = 16_384;

function parseRequirement(text: string): Requirement {
  const presence = PRESENCE.exec(text);
  if (presence) {
    return { key: parseLabelKey(presence[2] ?? ''), operator: presence[1] ? 'absent' : 'exists', values: [] };
  }
  const [, key, sign, operand = ''] = COMPARISON.exec(text) ?? SET.exec(text) ?? [];
  if (key === undefined) {
    const what = text === '' ? 'has an empty term' : `cannot be read at ${JSON.stringify(text)}`;
    throw new SyntaxError(`the selector ${what}: write key=value, key!=value, key in (a,b), key or !key`);
  }
  const values = operand.split(',').map((value) => parseLabelValue(value.trim()));
  if (sign === '<' || sign === '>') {
    if (!/^\d+$/.test(operand)) throw new SyntaxError(`${JSON.stringify(text)} needs a whole number after "${sign}"`);
    return { key: parseLabelKey(key), operator: sign, values };
  }
  return { key: parseLabelKey(key), operator: sign === '!=' || sign === 'notin' ? 'notin' : 'in', values };
}

export function parseSelector(selector: Selector): Requirement[] {
  if (typeof selector === 'string' ? selector.trim() === '' : Object.keys(selector).length === 0) {
    throw new SyntaxError('an empty selector would match everything; if you mean that, write "all: true"');
  }
  if (typeof selector !== 'string') {
    return Object.entries(selector).map(([key, value]) => ({
      key: parseLabelKey(key),
      operator: 'in',
      values: [parseLabelValue(value)],
    }));
  }
  if (selector.length > MAX_LENGTH) throw new SyntaxError(`the selector is longer than ${MAX_LENGTH} characters`);
  return [...`${selector},`.matchAll(TERM)].map(([, term = '']) => parseRequirement(term.trim()));
}

function formatRequirement({ key, operator, values }: Requirement): string {
  if (operator === 'exists') return key;
  if (operator === 'absent') return `!${key}`;
  if (operator === '<' || operator === '>') return `${key}${operator}${values[0]}`;
  if (values.length === 1) return `${key}${operator === 'in' ? '=' : '!='}${values[0]}`;
  return `${key} ${operator} (${values.join(',')})`;
}

/** The selector as the API server takes it. Only checked keys and values reach it. */
export function formatSelector(selector: Selector): string {
  return parseSelector(selector).map(formatRequirement).join(',');
}

const OPPOSITES = {
  in: 'notin',
  notin: 'in',
  exists: 'absent',
  absent: 'exists',
  '<': undefined,
  '>': undefined,
} as const;

/** Selectors that together match all that this one does not, each object once. Undefined if there are none such. */
export function complementOf(selector: Selector): string[] | undefined {
  const requirements = parseSelector(selector);
  const others = requirements.flatMap((it, index) => {
    const operator = OPPOSITES[it.operator];
    return operator ? [...requirements.slice(0, index), { ...it, operator }].map(formatRequirement).join(',') : [];
  });
  return others.length === requirements.length ? others : undefined;
}

function satisfies({ key, operator, values }: Requirement, labels: Record<string, string>): boolean {
  const value = Object.hasOwn(labels, key) ? labels[key] : undefined;
  if (value === undefined) return operator === 'absent' || operator === 'notin';
  if (operator === 'in') return values.includes(value);
  if (operator === 'notin') return !values.includes(value);
  if (operator === 'exists' || operator === 'absent') return operator === 'exists';
  if (!/^\d+$/.test(value)) return false;
  return operator === '<' ? Number(value) < Number(values[0]) : Number(value) > Number(values[0]);
}

export function labelMatcher(selector: Selector | undefined): (labels?: Record<string, string>) => boolean {
  const requirements = selector === undefined ? [] : parseSelector(selector);
  return (labels = {}) => requirements.every((requirement) => satisfies(requirement, labels));
}
