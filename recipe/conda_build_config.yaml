# conda-forge has gymnasium 1.2.2, which RLlib pins, up to Python 3.13.
python:
  - 3.11.* *_cpython
  - 3.12.* *_cpython
  - 3.13.* *_cp313
# Zipped with `python` by conda-forge's pinning, so it needs as many entries.
is_python_min:
  - true
  - false
  - false

# Where Ray's wheel comes from: pinned, wheel or source (see docs/building.md).
ray_origin:
  - pinned

# MPS is reported to compute on this image, and wrongly on the one that macos-latest gives.
github_actions_labels:  # [osx]
  - macos-15  # [osx]

channel_sources:
  - conda-forge
# Nothing is uploaded there (see docs/ci.md). Without this key, conda-forge's pinning
# would name conda-forge itself as the target.
channel_targets:
  - your-channel main
