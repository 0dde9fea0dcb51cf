# The only workflow that uploads packages of the pinned Ray. build-locally.py puts
# nothing in build_artifacts/ that has not passed the audit and its tests.
name: Packages

on:
  push:
    branches: [main]
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}

jobs:
  build:
    strategy:
      fail-fast: false
      matrix:
        include:
          - platform: linux-64
            runner: ubuntu-24.04
          - platform: linux-aarch64
            runner: ubuntu-24.04-arm
          - platform: osx-arm64
            runner: macos-15
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 300
    steps:
      - uses: actions/checkout@v6
      - if: runner.os == 'Linux'
        uses: ./.github/actions/prepare-linux
      - run: python3 build-locally.py ${{ matrix.platform }} --python all --compression 22
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.platform }}
          path: build_artifacts/${{ matrix.platform }}/*.conda
          if-no-files-found: error
          retention-days: 14

  upload:
    needs: build
    if: vars.ANACONDA_ACCOUNT != '' && github.ref == 'refs/heads/main'
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v6
      # Each artifact lands in a folder of its own name, which makes a channel.
      - uses: actions/download-artifact@v4
        with:
          path: channel
      - run: python3 -m feedstock audit channel
      - name: Upload to the owner's channel
        env:
          ACCOUNT: ${{ vars.ANACONDA_ACCOUNT }}
          BINSTAR_API_TOKEN: ${{ secrets.BINSTAR_TOKEN }}
        run: |
          "$CONDA/bin/conda" create --yes --prefix ./uploader \
            --override-channels --channel conda-forge anaconda-client
          ./uploader/bin/anaconda upload --user "$ACCOUNT" --skip-existing channel/*/*.conda
