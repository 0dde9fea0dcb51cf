#!/usr/bin/env bash
# Moves this output's share of the staged files into place.
set -euo pipefail

mkdir -p "${PREFIX}/lib"
for python_dir in "${SRC_DIR}/stage/${PKG_NAME}"/python3.*; do
  site_packages="${PREFIX}/lib/${python_dir##*/}/site-packages"
  mkdir -p "${site_packages}"
  mv "${python_dir}"/* "${site_packages}"
done
