#!/bin/sh
# Starts the Helm plugin. It is a shell script so that it can say when Node is missing.
if ! command -v node >/dev/null; then
  echo 'error: chartsweep needs Node.js, and "node" is not on PATH. Install it from https://nodejs.org' >&2
  exit 2
fi
exec node "${0%/*}/helm-chartsweep.cjs" "$@"
