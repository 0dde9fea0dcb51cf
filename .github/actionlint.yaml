paths:
  # conda-smithy writes this file, so its findings cannot be mended here.
  .github/workflows/conda-build.yml:
    ignore:
      # Quoting in its shell steps.
      - 'shellcheck reported issue in this script: SC(2086|2155):'
      # It reads an optional setting, which GitHub takes for empty.
      - 'property "conda_forge_docker_run_args" is not defined'
