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
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          persist-credentials: false
      - if: runner.os == 'Linux'
        uses: ./.github/actions/prepare-linux
      - run: python3 build-locally.py ${{ matrix.platform }} --python all --compression 22 --wheels
      - name: Keep nothing that went untested
        run: |
          if grep -h "not tested" build_artifacts/logs/*.log; then exit 1; fi
      - uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        with:
          name: ${{ matrix.platform }}
          path: build_artifacts/${{ matrix.platform }}/*.conda
          if-no-files-found: error
          retention-days: 14
      - uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        with:
          name: wheels-${{ matrix.platform }}
          path: build_artifacts/wheels/*.whl
          if-no-files-found: error
          retention-days: 14
      - if: failure()
        uses: ./.github/actions/keep-logs

  upload:
    needs: build
    if: vars.ANACONDA_ACCOUNT != '' && github.ref == 'refs/heads/main'
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    permissions:
      actions: read
      contents: read
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          persist-credentials: false
      # Each artifact lands in a folder of its own name, which makes a channel.
      - env:
          GH_TOKEN: ${{ github.token }}
        run: gh run download "$GITHUB_RUN_ID" --pattern 'linux-*' --pattern 'osx-*' --dir channel
      - run: python3 -m feedstock audit channel
      - name: Upload to the owner's channel
        env:
          ACCOUNT: ${{ vars.ANACONDA_ACCOUNT }}
          BINSTAR_API_TOKEN: ${{ secrets.BINSTAR_TOKEN }}
        run: |
          "$CONDA/bin/conda" create --yes --prefix ./uploader \
            --override-channels --channel conda-forge anaconda-client
          ./uploader/bin/anaconda upload --user "$ACCOUNT" --skip-existing channel/*/*.conda
