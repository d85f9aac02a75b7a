// Builds the package for npm. When npm installs a git URL with --global, it runs this without the dev dependencies.
// It does so in a second global install, of the clone, which replaces the folder that the first one is filling. npm unpacks a
// package that bundles anything before its libraries. So package.json bundles one small library, and the two never overlap.
import { execFileSync } from 'node:child_process';
import { existsSync } from 'node:fs';

const { npm_config_global: global, npm_config_install_links: copies } = process.env;

if (!existsSync('node_modules/esbuild')) {
  // npm would report success, and leave a link to a temporary clone that it has deleted.
  if (global === 'true' && copies !== 'true' && process.cwd().includes('git-clone')) {
    console.error('To install chartsweep globally from a git URL, add --install-links.');
    process.exit(1);
  }
  const local = ['--global=false', '--location=project', '--prefix=.'];
  execFileSync('npm', ['ci', '--include=dev', '--ignore-scripts', ...local], { stdio: 'inherit' });
}
await import('./build.mjs');
