channel_sources:
- conda-forge
channel_targets:
- your-channel main
docker_image:
- quay.io/condaforge/linux-anvil-aarch64:alma9
pin_run_as_build:
  python:
    min_pin: x.x
    max_pin: x.x
python:
- 3.12.* *_cpython
ray_origin:
- pinned
target_platform:
- linux-aarch64
