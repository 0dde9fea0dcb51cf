# Finds what changed around the feedstock. Nothing here uploads, or changes main.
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
        command:
          - test --slow --ignore=tests/packages/test_newest_torch.py
          - test --slow tests/packages/test_newest_torch.py
          - compare --all
          - solve
    name: ${{ matrix.command }}
    runs-on: ubuntu-24.04
    timeout-minutes: 360
    steps:
      - uses: actions/checkout@v6
        with:
          # Our earlier releases are built again, to update from them and open their checkpoints.
          fetch-depth: 0
      - uses: ./.github/actions/prepare-linux
      - run: python3 -m feedstock ${{ matrix.command }}

  latest-ray:
    runs-on: ubuntu-24.04
    timeout-minutes: 360
    permissions:
      contents: write
      pull-requests: write
    steps:
      - uses: actions/checkout@v6
        with:
          fetch-depth: 0
          # The new release's code runs here, and is not to find a token.
          persist-credentials: false
      - uses: ./.github/actions/prepare-linux
      - run: python3 -m feedstock bump latest
      - id: tests
        name: The patches' tests, and every known answer
        if: hashFiles('bump-report.md') != ''
        run: >-
          python3 -m feedstock test --slow tests/packages/test_installed.py
          -k "not -slow or answers or critics"
      - id: compare
        if: ${{ !cancelled() && hashFiles('bump-report.md') != '' }}
        run: python3 -m feedstock compare --all
      - name: Open a pull request with the report
        if: ${{ !cancelled() && hashFiles('bump-report.md') != '' }}
        env:
          GH_TOKEN: ${{ github.token }}
          CHECKS: "Tests: ${{ steps.tests.outcome }}. Comparison: ${{ steps.compare.outcome }}."
        run: |
          title=$(sed -n '1s/^# //p' bump-report.md)
          branch=ray-${title##* }
          # A person may be at work on the one of an earlier week.
          [ "$(gh pr list --head "$branch" --state all --json number)" = "[]" ] || exit 0
          git switch --create "$branch"
          git add --all
          git -c user.name="Ray feedstock for ARM" -c user.email= commit --message "$title"
          gh auth setup-git
          git push --force origin "$branch"
          # GitHub takes 65,536 characters. The whole report is in this job's log.
          cat bump-report.md
          { echo "$CHECKS"; echo; head -c 60000 bump-report.md; } >"$RUNNER_TEMP/body"
          gh pr create --head "$branch" --title "$title" --body-file "$RUNNER_TEMP/body"
