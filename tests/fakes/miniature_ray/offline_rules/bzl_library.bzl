"""The one rule that Bazel's Java toolchains load from Skylib."""

def bzl_library(**_):
    pass
