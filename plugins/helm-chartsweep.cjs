// The Helm plugin, and its install and update hooks. The program knows from this file's name that Helm has called it.
require('./check-node.cjs');
const { existsSync } = require('node:fs');
const { join } = require('node:path');

const root = join(__dirname, '..');
const program = join(root, 'dist/chartsweep.cjs');

/** A clone has to be built. The released archive has the program, and no sources. */
function build(isUpdate) {
  if (!existsSync(join(root, 'src'))) return;
  const run = (command) => require('node:child_process').execSync(command, { cwd: root, stdio: 'inherit' });
  try {
    if (isUpdate || !existsSync(join(root, 'node_modules/esbuild')))
      run('npm ci --include=dev --ignore-scripts --no-audit --no-fund');
    run('node scripts/build.mjs');
  } catch (error) {
    console.error(`error: chartsweep could not be built. It needs npm and its registry. ${error.message}`);
    process.exit(1);
  }
}

const first = process.argv[2];
if (first === '--on-install' || first === '--on-update') {
  build(first === '--on-update');
} else if (existsSync(program)) {
  require(program);
} else {
  console.error('error: chartsweep was not built. Run "helm plugin uninstall chartsweep", and install it again.');
  process.exit(2);
}
