#!/usr/bin/env bash
# compile.sh SOURCE DESTINATION: compile Ray into a wheel, by Ray's own steps.
# SOURCE is conda-build's copy, so a user's checkout stays as it is.
set -euo pipefail
cd "$1"
destination=$2

wanted=$(tr -d '[:space:]' < .bazelversion)
if [[ "$(bazel --version)" != "bazel ${wanted}"* ]]; then
  echo "error: this Ray asks for Bazel ${wanted}. Name that version in meta.yaml." >&2
  exit 1
fi

# Ray's nodes compare versions and commits before they join a cluster.
sed "s/^commit = .*/commit = \"${RAY_COMMIT}\"/" python/ray/_version.py > _version.new
mv _version.new python/ray/_version.py

echo "Building the dashboard"
(cd python/ray/dashboard/client && npm ci && npm run build)

# Bazel takes its own files for tampered with unless they are dated nine years ahead,
# which those of a conda package that is over a year old no longer are.
find "${BUILD_PREFIX}/share/bazel" -type f -exec touch -t "$(($(date +%Y) + 11))01010000" {} +

cache="${RAY_FEEDSTOCK_CACHE}/bazel"
cat >> .bazelrc <<BAZELRC

startup --batch
build --jobs=${RAY_BAZEL_JOBS:-2}
build --disk_cache=${cache}/actions --repository_cache=${cache}/downloads
build --action_env=PATH --host_action_env=PATH --repo_env=CC=${CC}
# Ray makes every warning an error, and conda's compilers are newer than its own.
build --per_file_copt=.*@-Wno-error
BAZELRC

# Bazel hides all other variables from the compilers, which find a Mac's SDK by these.
export SDKROOT="${SDKROOT:-${CONDA_BUILD_SYSROOT:-}}"
for variable in CONDA_BUILD_SYSROOT SDKROOT; do
  echo "build --action_env=${variable} --host_action_env=${variable}" >> .bazelrc
done

# From ray/_raylet.so, and from ray/core/src/ray/*/, to the environment's libc++. A Mac's
# binaries are signed when they are linked, so this cannot be added later.
for lib in ../../.. ../../../../../../..; do
  echo "build:macos --linkopt=-Wl,-rpath,@loader_path/${lib}" >> .bazelrc
done

echo "Compiling Ray"
rm -rf "${destination}"
RAY_DISABLE_EXTRA_CPP=1 RAY_BUILD_REDIS=0 BAZEL_PATH=$(command -v bazel) \
  python -m pip wheel --verbose --no-deps --no-build-isolation -w "${destination}" ./python
