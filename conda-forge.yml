# .ci_support/, .scripts/ and .github/workflows/conda-build.yml are generated from
# this file by `python3 -m feedstock rerender`.
azure:
  # Nothing builds on Azure; an id keeps conda-smithy from asking Azure for one.
  build_id: 0
conda_build:
  error_overlinking: true
  pkg_format: '2'
  # Level 22's window spans Ray's three binaries, which share much of their code.
  zstd_compression_level: 22
conda_forge_output_validation: false
github_actions:
  # conda-smithy's workflow cannot run the audit, so its packages go nowhere. The
  # workflow packages.yml keeps and uploads audited ones; see docs/ci.md.
  store_build_artifacts: false
  upload_packages: false
  # Only with this does conda-smithy read the Mac's image from conda_build_config.yaml.
  # The runners are still GitHub's, and pull requests still build.
  self_hosted: true
  triggers: [push, pull_request]
provider:
  linux_64: github_actions
  linux_aarch64: github_actions
  osx_64: None
  osx_arm64: github_actions
  win_64: None
remote_ci_setup:
  - conda-forge-ci-setup=4
  # The one that feedstock/bootstrap/toolchain.py pins, and the tests build with.
  - conda-build=26.3.0
skip_render:
  - .gitattributes
  - .gitignore
  - LICENSE.txt
  - README.md
  - build-locally.py
upload_on_branch: main
