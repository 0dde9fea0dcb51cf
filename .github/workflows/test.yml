name: Lint and test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.event.pull_request.number || github.sha }}
  cancel-in-progress: true

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        include:
          - runner: ubuntu-24.04
            command: .ci/run
          - runner: ubuntu-24.04-arm
            command: python3 -m feedstock test
          - runner: macos-15
            command: python3 -m feedstock test
    name: ${{ matrix.runner }}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 150
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          # `compare` builds our last release again.
          fetch-depth: 0
          persist-credentials: false
      - if: runner.os == 'Linux'
        uses: ./.github/actions/prepare-linux
      - run: ${{ matrix.command }} --reuse="$RUNNER_TEMP/workshop" --junitxml="$RUNNER_TEMP/junit.xml"
      - if: failure()
        uses: ./.github/actions/keep-logs
