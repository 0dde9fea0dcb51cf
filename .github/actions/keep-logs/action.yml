name: Keep the logs
description: Keeps what the tooling logged, and the reports of the tests, for two weeks.

runs:
  using: composite
  steps:
    - uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
      with:
        name: logs-${{ github.job }}-${{ job.check_run_id }}
        path: |
          ~/.cache/ray-feedstock/logs
          build_artifacts/logs
          bump-report.md
          ${{ runner.temp }}/junit.xml
          ${{ runner.temp }}/workshop/*/tests.log
          ${{ runner.temp }}/workshop/*/*/logs
        include-hidden-files: true
        retention-days: 14
