#!/usr/bin/env bash
# Puts this output's staged tree in place.
set -euo pipefail

mkdir -p "${PREFIX}/lib"
cp -Rp "${SRC_DIR}/stage/${PKG_NAME}"/python3.* "${PREFIX}/lib"
