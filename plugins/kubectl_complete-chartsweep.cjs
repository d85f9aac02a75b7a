#!/usr/bin/env node
// kubectl runs this to complete the words after "kubectl chartsweep".
process.argv.splice(2, 0, 'complete', '--');
require('../dist/chartsweep.cjs');
