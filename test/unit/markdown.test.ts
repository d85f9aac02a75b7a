import { expect, test } from 'vitest';
import { previewAsMarkdown } from '../../src/commands/preview/markdown.ts';
import { scanAsMarkdown } from '../../src/commands/scan/output.ts';

const orphan = (name: string, planned = true, message = 'It is left over.') => ({
  ...{ group: '', kind: 'Role', namespace: 'shop', name, reason: 'orphaned', message, next: message },
  fix: { step: { prune: { release: 'shop', names: [name] } }, run: { namespace: 'shop' }, planned },
});

test('names and messages stay text in Markdown', () => {
  const message = '# x\n<img src=x> ![a](http://e.test) *b* @team #12 :boom: www.e.test | `c` &amp; $d$';
  const findings = [{ ...orphan('a``b</code>'), fix: undefined, message, next: '1. - x' }];
  const item = scanAsMarkdown({ findings, warnings: [], releases: 1 }, {}).split('\n\n').at(-1);
  expect(item.replaceAll('&#8203;', '·').split('\\\n  ')).toEqual([
    '- ``` Role shop/a``b</code> ```',
    String.raw`\# x\\u000a\<img src=x\> !\[a\](http:·//e.test) \*b\* @·team \#·12 :·boom: www.·e.test \| \`c\` \&amp; \$d\$`,
    String.raw`1\. - x`,
  ]);
});

test('a scan of any size fits in a comment on a pull request, and says that it was cut', () => {
  const findings = Array.from({ length: 2000 }, (_, index) => orphan(`role-${index}`));
  const text = scanAsMarkdown({ findings, warnings: [], releases: 1 }, {});
  expect(text.length).toBeLessThan(65_536);
  expect(text).toMatch(/^## chartsweep scan\n\n2000 findings.*The rest does not fit/s);
});

test("a preview in Markdown has its verdict, its blockers and its hooks' changes, all as text", () => {
  const ref = { group: 'apps', kind: 'Deployment', namespace: 'shop', name: '<b>' };
  const objects = [{ ...ref, outcome: 'deleted', reason: 'selected', message: '<i>' }];
  const steps = [{ name: '[a](b)', action: 'delete', status: 'succeeded', objects, warnings: ['<u>'] }];
  const runs = [{ operation: 'upgrade', event: 'pre-upgrade', job: 'job', steps }];
  const blockers = [{ ...ref, reason: 'immutable', message: '<s>', fix: '<a>' }];
  const preview = {
    status: 'refused',
    release: 'shop',
    namespace: 'shop',
    operation: 'upgrade',
    warnings: ['<p>'],
    blockers,
    runs,
  };

  const text = previewAsMarkdown(preview, runs);

  expect(text).toContain('The upgrade of shop/shop would fail: 1 blocker.');
  expect(text).toContain('- `Deployment shop/<b>`: **immutable**');
  expect(text).toContain('- Step `[a](b)`: `Deployment shop/<b>` **deleted**');
  expect(text.replace(/`[^`]*`/g, '').match(/.?</g)).toEqual(Array(5).fill('\\<'));
});
