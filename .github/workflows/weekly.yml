# Finds what changed around the feedstock. Nothing here commits or uploads.
name: Weekly

on:
  schedule:
    - cron: '17 3 * * 1'
  workflow_dispatch:

permissions:
  contents: read

jobs:
  slow-tests:
    runs-on: ubuntu-24.04
    timeout-minutes: 360
    steps:
      - uses: actions/checkout@v6
        with:
          # A test builds the first release, and updates from it.
          fetch-depth: 0
      - uses: ./.github/actions/prepare-linux
      - run: python3 -m feedstock test --slow

  solve:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v6
      - run: python3 -m feedstock solve

  latest-ray:
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v6
      - uses: ./.github/actions/prepare-linux
      - run: python3 -m feedstock bump latest
      - name: Build and test a new release
        run: git diff --exit-code || python3 build-locally.py
