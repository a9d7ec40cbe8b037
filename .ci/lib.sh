# shellcheck shell=bash
# Sourced by .ci/run and by each suite, so that a suite also runs alone.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

export SHARED=$PWD/../shared
# Runtimes and tools that are not Debian packages are kept here between runs.
export TOOLS=${GPUSCOPE_TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/gpuscope-tools}
mkdir -p "$TOOLS"

# debian PACKAGE...
debian() {
  if [[ $(dpkg-query -W -f '${db:Status-Status}\n' "$@" 2>&1 | sort -u) != installed ]]; then
    apt-get update -q
    DEBIAN_FRONTEND=noninteractive apt-get -o DPkg::Lock::Timeout=600 install -qy --no-install-recommends "$@"
  fi
}

# once NAME COMMAND...: fills $TOOLS/NAME, unless the same command has already done so.
once() {
  local name=$1; shift
  if [[ $(cat "$TOOLS/$name.done" 2>/dev/null) != "$*" ]]; then
    rm -rf "${TOOLS:?}/$name"
    "$@"
    echo "$*" >"$TOOLS/$name.done"
  fi
}

# conda_forge NAME PACKAGE...: an environment in $TOOLS/NAME.
conda_forge() {
  local name=$1; shift
  once "$name" micromamba create -qy -p "$TOOLS/$name" -c conda-forge "$@"
}

make_venv() {
  local folder=$1; shift
  python3 -m venv "$folder"
  "$folder/bin/pip" install -q "$@"
}

# pypi NAME PACKAGE...: a virtual environment in $TOOLS/NAME.
pypi() {
  local name=$1; shift
  once "$name" make_venv "$TOOLS/$name" "$@"
}
