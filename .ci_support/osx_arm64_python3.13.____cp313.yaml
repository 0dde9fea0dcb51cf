MACOSX_DEPLOYMENT_TARGET:
- '11.0'
MACOSX_SDK_VERSION:
- '11.0'
channel_sources:
- conda-forge
channel_targets:
- your-channel main
github_actions_labels:
- macos-15
macos_machine:
- arm64-apple-darwin20.0.0
pin_run_as_build:
  python:
    min_pin: x.x
    max_pin: x.x
python:
- 3.13.* *_cp313
ray_origin:
- pinned
target_platform:
- osx-arm64
