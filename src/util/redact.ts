// Cleans what a server, a webhook or a controller has said. Such text repeats objects' content and URLs with tokens in
// them, and goes into logs and reports that more people can read than the object.

const GONE = '...';
const LONGEST = 1000;

const URL_IN_TEXT = /\b([a-z][a-z\d+.-]{0,30}:\/\/)([^\s"'`<>]*[^\s"'`<>.,;:)])/gi;

/** Cuts each URL to its scheme, host and port. */
export const withHostsOnly = (text: string): string =>
  text.replace(URL_IN_TEXT, (_, scheme: string, rest: string) => {
    // A password may have a slash in it, and a path an `@`. Then nothing tells which part is the host.
    const [authority = ''] = rest.split(/[/?#]/, 1);
    const host = authority.slice(authority.lastIndexOf('@') + 1);
    const isSure = !rest.includes('@', authority.length) && /^([\w.-]*|\[[\da-f:.]+\])(:\d+)?$/i.test(host);
    return scheme + (isSure ? host : GONE);
  });

/** The index after the quote that closes the one at `start`, or the text's length. */
function endOfQuote(text: string, start: number): number {
  const quote = text[start];
  for (let at = start + 1; at < text.length; at++) {
    if (text[at] === '\\') at++;
    else if (text[at] === quote && !/\w/.test(text[at + 1] ?? '')) return at + 1;
  }
  return text.length;
}

/** The same for a bracket. */
function endOfBracket(text: string, start: number): number {
  for (let [at, depth] = [start, 0]; at < text.length; at++) {
    const character = text.charAt(at);
    if (character === '"') at = endOfQuote(text, at) - 1;
    else if ('{['.includes(character)) depth++;
    else if ('}]'.includes(character) && --depth === 0) return at + 1;
  }
  return text.length;
}

const NAME = /^[\w.:@/[\]-]{0,253}$/;
const BEFORE_A_NAME =
  /(\b(webhook|user|group|resource|namespace|service|containers?|volumes?|field|kind|version|policy|binding|PodSecurity|conflicts? with|replica ?set|deployment|job|image)|AdmissionPolicy|(supported values|APIGroups|Resources|Verbs):) (["'][\w.:/ -]*["'], )*$/i;
const BEFORE_A_FIELD = /(\b(when|strategy|than|of|field) |`, ?)$/;
const AFTER_A_NAME = /^ (not found|already exists|is (forbidden|invalid):)/;

/** Whether quoted text names something, or is punctuation or a field's name that a rule speaks of. */
function isHarmless(quoted: string, before: string, after: string): boolean {
  const inner = quoted.slice(1, -1);
  if (quoted.at(0) !== quoted.at(-1)) return false;
  if (/^[\W_]{0,2}$/.test(inner) || /^[a-z]+:\/\/[\w.:[\]-]*$/.test(inner)) return true;
  if (quoted === '`selector`' || quoted === '`labels`') return true;
  if (quoted.startsWith('`')) return /^[a-zA-Z.[\]*]{1,64}$/.test(inner) && BEFORE_A_FIELD.test(before);
  return NAME.test(inner) && (BEFORE_A_NAME.test(before) || AFTER_A_NAME.test(after));
}

/** A quote that is no apostrophe, a brace, Go's map, or a list that is neither an index nor a list of errors. */
const OPENING = /"|(?<!\w)['`]|\{|(?<=\bmap|[\s:=&]|^)\[(?![\w.-]*\]|[\w.[\]-]+: )/g;

function withoutQuotations(text: string): string {
  let [kept, at] = ['', 0];
  while (kept.length <= LONGEST) {
    OPENING.lastIndex = at;
    const opening = OPENING.exec(text);
    if (!opening) return kept + text.slice(at);
    kept += text.slice(at, opening.index);
    const [mark] = opening;
    if ('{['.includes(mark)) {
      at = endOfBracket(text, opening.index);
      // Go puts a type's name before its value.
      kept = kept.replace(/(?<=^|\s)[\w&*.[\]]{1,100}$/, '') + GONE;
    } else {
      at = endOfQuote(text, opening.index);
      const quoted = text.slice(opening.index, at);
      kept += isHarmless(quoted, kept.slice(-300), text.slice(at, at + 20)) ? quoted : mark + GONE + mark;
    }
  }
  return kept;
}

/** The lines of a diff or of a YAML document. */
const LISTING = /\n(?:[ \t\u00a0+-]|@@).*/g;
/** The value in one of Kubernetes' field errors. */
const FIELD_VALUE = /\b((?:Invalid|Unsupported|Duplicate) value|Not found): (?:"\.\.\."|[^\s"]+?)(?=:? |[,\]]?$)/g;
/** `KEY=value` and `password: value`, unless the value is a short number, a quantity or a boolean. */
const ASSIGNMENT =
  /(\w=|\b(?:password|token|secret|bearer): |\bBearer )(?!(?:\d{1,4}[a-z]{0,2}|true|false)(?:[\s,;)]|\.?$)|["'`=])[^\s]*[^\s,;)]/gi;

/** `user:password@`, as a database's address begins. An image's digest follows its tag in the same way. */
const LOGIN = /(?<![^\s(])[\w.-]+:\S+@(?!sha256:)/g;

const SHORTEST_PRIVATE = 5;

/** Each of `values` that stands in the text as a word of its own, the longest first. */
function withoutValues(text: string, values: readonly string[]): string {
  return values
    .filter((value) => value.length >= SHORTEST_PRIVATE && text.includes(value))
    .sort((a, b) => b.length - a.length)
    .reduce(
      (rest, value) =>
        rest.replaceAll(value, (found, at: number) =>
          /\w/.test(rest.charAt(at - 1) + rest.charAt(at + found.length)) ? found : GONE,
        ),
      text,
    );
}

/**
 * Another program's message on one line, with its words and the names of things, but nothing that it quotes and no URL
 * beyond its host. `values` are those of the object that it is about, which it may repeat with no quotes.
 */
export function redact(said: unknown, values: readonly string[] = []): string {
  const text = withHostsOnly(withoutValues(String(said ?? ''), values))
    .replace(LISTING, '')
    .replace(/ \(e\.g\. [^()]{0,200}regex used for validation is '[^']{0,500}'\)/g, '');
  return withoutQuotations(text)
    .slice(0, LONGEST)
    .replace(/\s+/g, ' ')
    .trim()
    .replace(FIELD_VALUE, '$1')
    .replace(LOGIN, `${GONE}@`)
    .replace(ASSIGNMENT, `$1${GONE}`);
}
