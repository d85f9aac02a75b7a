#!/usr/bin/env node
// The kubectl plugin. The program knows from this file's name that kubectl has called it.
require('./check-node.cjs');
require('../dist/chartsweep.cjs');
