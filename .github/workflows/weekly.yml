# Finds what changed around the feedstock. Nothing here uploads packages, or changes main.
name: Weekly

on:
  schedule:
    - cron: '17 3 * * 1'
  workflow_dispatch:

permissions:
  contents: read

jobs:
  checks:
    strategy:
      fail-fast: false
      matrix:
        include:
          - runner: ubuntu-24.04
            command: test --slow --ignore=tests/packages/test_newest_torch.py
          - runner: ubuntu-24.04
            command: test --slow tests/packages/test_newest_torch.py
          - runner: ubuntu-24.04
            command: compare --all
          - runner: ubuntu-24.04
            command: solve
          - runner: ubuntu-24.04-arm
            command: test --all
          - runner: macos-15
            command: test --all
    name: ${{ matrix.command }} on ${{ matrix.runner }}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 360
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          # Our earlier releases are built again, to update from them and open their checkpoints.
          fetch-depth: 0
          persist-credentials: false
      - if: runner.os == 'Linux'
        uses: ./.github/actions/prepare-linux
      - if: startsWith(matrix.command, 'test')
        run: >-
          python3 -m feedstock ${{ matrix.command }}
          --reuse="$RUNNER_TEMP/workshop" --junitxml="$RUNNER_TEMP/junit.xml"
      - if: ${{ !startsWith(matrix.command, 'test') }}
        run: python3 -m feedstock ${{ matrix.command }}
      - if: failure()
        uses: ./.github/actions/keep-logs

  # The new release's code runs here, so this job may only read.
  latest-ray:
    runs-on: ubuntu-24.04
    timeout-minutes: 360
    outputs:
      bumped: ${{ steps.keep.outcome == 'success' }}
      checks: 'Tests: ${{ steps.tests.outcome }}. Comparison: ${{ steps.compare.outcome }}.'
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          fetch-depth: 0
          persist-credentials: false
      - uses: ./.github/actions/prepare-linux
      - run: python3 -m feedstock bump latest
      - if: hashFiles('bump-report.md') != ''
        run: |
          mkdir "$RUNNER_TEMP/bump"
          git add --all
          git diff --cached --binary >"$RUNNER_TEMP/bump/changes.diff"
          cp bump-report.md "$RUNNER_TEMP/bump"
      - id: keep
        if: hashFiles('bump-report.md') != ''
        uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        with:
          name: bump
          path: ${{ runner.temp }}/bump
          overwrite: true
      - id: tests
        name: The patches' tests, and every known answer
        if: steps.keep.outcome == 'success'
        run: >-
          python3 -m feedstock test --slow tests/packages/test_installed.py
          -k "not -slow or answers or critics"
          --reuse="$RUNNER_TEMP/workshop" --junitxml="$RUNNER_TEMP/junit.xml"
      - id: compare
        if: ${{ !cancelled() && steps.keep.outcome == 'success' }}
        run: python3 -m feedstock compare --all
      - if: failure()
        uses: ./.github/actions/keep-logs

  # This one may write. It treats the other job's files as data, and runs none of them.
  pull-request:
    needs: latest-ray
    if: ${{ !cancelled() && needs.latest-ray.outputs.bumped == 'true' }}
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      actions: read
      contents: write
      pull-requests: write
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          persist-credentials: false
      - name: Open a pull request with the report
        env:
          GH_TOKEN: ${{ github.token }}
          CHECKS: ${{ needs.latest-ray.outputs.checks }}
        run: |
          bump=$RUNNER_TEMP/bump
          gh run download "$GITHUB_RUN_ID" --name bump --dir "$bump"
          version=$(sed -nE '1s/^# From Ray [^ ]+ to ([0-9][0-9a-z.]*)$/\1/p' "$bump/bump-report.md")
          branch=ray-${version:?The report names no version}
          # A person may be at work on the one of an earlier week.
          [ "$(gh pr list --head "$branch" --state all --json number)" = "[]" ] || exit 0
          git switch --create "$branch"
          git apply --cached --exclude='.github/*' "$bump/changes.diff"
          git -c user.name="Ray feedstock for ARM" -c user.email= commit --message "Follow Ray $version"
          gh auth setup-git
          git push --force origin "$branch"
          # GitHub takes 65,536 characters. The whole report is in the artifact named bump.
          { echo "$CHECKS"; echo; head -c 60000 "$bump/bump-report.md"; } >"$RUNNER_TEMP/body"
          gh pr create --head "$branch" --title "Follow Ray $version" --body-file "$RUNNER_TEMP/body"
