#!/usr/bin/env bash
set -euo pipefail

# conda-build switches pip's index off; this recipe fetches its wheels by name.
unset PIP_NO_INDEX PIP_NO_DEPENDENCIES PIP_IGNORE_INSTALLED
export PIP_REQUIRE_VIRTUALENV=0
export RAY_FEEDSTOCK_CACHE="${RAY_FEEDSTOCK_CACHE:-${HOME}/.cache/ray-feedstock}"

if [[ "${RAY_ORIGIN}" == source ]]; then
  bash "${RECIPE_DIR}/compile.sh" "${SRC_DIR}/ray-source" "${RAY_FEEDSTOCK_CACHE}/compiled"
  RAY_WHEEL=$(echo "${RAY_FEEDSTOCK_CACHE}"/compiled/ray-*.whl)
  export RAY_WHEEL
fi

PYTHONPATH="${RECIPE_DIR}" python -B -m repackage
