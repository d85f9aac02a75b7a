// An old Node could not even parse the program, so this comes first and uses no new syntax.
const needed = require('../package.json').engines.node.replace('>=', '');

if (process.versions.node.localeCompare(needed, 'en', { numeric: true }) < 0) {
  console.error(
    `error: chartsweep needs Node.js ${needed} or later, and ${process.execPath} is ${process.versions.node}.`,
  );
  process.exit(2);
}
