name: Test

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:

permissions:
  contents: read

jobs:
  kind:
    runs-on: ubuntu-24.04
    timeout-minutes: 40
    strategy:
      fail-fast: false
      matrix:
        kubernetes: [1.29.4, 1.34.3]
        node: [20, 24] # the oldest that is supported, and the image's
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-node@v7
        with:
          node-version: ${{ matrix.node }}
          cache: npm
      - uses: mamba-org/setup-micromamba@v3
        with:
          init-shell: none
          micromamba-binary-path: ${{ runner.temp }}/micromamba/micromamba
      - run: PATH="$RUNNER_TEMP/micromamba:$PATH" .ci/run
        env:
          CHARTSWEEP_TEST_PROVIDER: kind
          CHARTSWEEP_TEST_KUBERNETES: ${{ matrix.kubernetes }}
