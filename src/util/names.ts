export const DNS_LABEL = /^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$/;
export const DNS_SUBDOMAIN = /^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$/;
export const LABEL_VALUE = /^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$/;

/** The name of a plan or of a step. It holds no slash, so that `PLAN_NAME/STEP` has one reading. */
export const IDENTIFIER = /^[^-/ ][^/]{0,127}$/;

function check(valid: boolean, text: string, what: string): string {
  if (valid) return text;
  throw new SyntaxError(text === '' ? 'must not be empty' : `${JSON.stringify(text)} is not ${what}`);
}

const isSubdomain = (text: string): boolean => text.length <= 253 && DNS_SUBDOMAIN.test(text);

export function parseNamespace(text: string): string {
  return check(DNS_LABEL.test(text), text, 'a namespace: use lower-case letters, digits and "-", 63 at most');
}

export function parseReleaseName(text: string): string {
  return check(isSubdomain(text), text, 'a release name: use lower-case letters, digits, "-" and "."');
}

export function parseIdentifier(text: string): string {
  const valid = IDENTIFIER.test(text) && !/[\p{Cc}\p{Cs}]/u.test(text);
  return check(valid, text, 'a valid name: use one line of 128 characters at most, with no "/" and no leading "-"');
}

/** Kubernetes' loosest rule for names, which RBAC objects use: anything that is one segment of a URL path. */
export function parseObjectName(text: string): string {
  check(!text.includes('*'), text, 'a name: names are exact, so use a selector to match several objects');
  const valid = text.length <= 253 && text === text.trim() && !/^\.{0,2}$|[/%\p{Cc}\p{Cs}]/u.test(text);
  return check(valid, text, 'the name of a Kubernetes object');
}

export function parseLabelKey(text: string): string {
  const slash = text.lastIndexOf('/');
  const name = text.slice(slash + 1);
  const valid = name !== '' && LABEL_VALUE.test(name) && (slash < 0 || isSubdomain(text.slice(0, slash)));
  return check(valid, text, 'a label or annotation key, such as "tier" or "example.com/tier"');
}

export function parseLabelValue(text: string): string {
  return check(LABEL_VALUE.test(text), text, 'a label value: use letters, digits, "-", "_" and ".", 63 at most');
}
