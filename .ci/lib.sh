# shellcheck shell=bash
# Sourced by .ci/run and by each suite, so that a suite also runs alone.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

# Vendors' data, which is not ours to publish. A plain clone has none.
export SHARED=$PWD/../shared
# Runtimes and tools that are not Debian packages are kept here between runs.
export TOOLS=${GPUSCOPE_TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/gpuscope-tools}
mkdir -p "$TOOLS"

# debian PACKAGE...
debian() {
  if [[ $(dpkg-query -W -f '${db:Status-Status}\n' "$@" 2>&1 | sort -u) != installed ]]; then
    # Two suites can run at once.
    flock "$TOOLS/apt.lock" apt-get update -q
    DEBIAN_FRONTEND=noninteractive flock "$TOOLS/apt.lock" apt-get -o DPkg::Lock::Timeout=600 install -qy --no-install-recommends "$@"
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
  debian python3-venv
  python3 -m venv "$folder"
  "$folder/bin/pip" install -q "$@"
}

# pypi NAME PACKAGE...: a virtual environment in $TOOLS/NAME.
pypi() {
  local name=$1; shift
  once "$name" make_venv "$TOOLS/$name" "$@"
}

# include_in_tests FOLDERS: sets CPATH for the tests alone. If Cargo saw it, it would compile SQLite and gpuscope again.
include_in_tests() {
  local host
  host=$(rustc --print host-tuple | tr '[:lower:]-' '[:upper:]_')
  export "CARGO_TARGET_${host}_RUNNER=env CPATH=$1"
}

# install_c_package: installs the C libraries, their headers and gpuscope.pc in $C_PREFIX.
install_c_package() {
  conda_forge cargo-c cargo-c=0.10 cmake
  # The prefix is always the same, since another would compile the library again.
  C_PREFIX=$(realpath -m "${CARGO_TARGET_DIR:-target}")/c-prefix
  "$TOOLS/cargo-c/bin/cargo-cinstall" cinstall --locked --no-default-features --prefix "$C_PREFIX" --libdir lib
}

README=$PWD/README.md

# fenced LANGUAGE: the README's code blocks in that language.
fenced() {
  awk -v open="\`\`\`$1" '$0 == open { inside = 1; next } /^```/ { inside = 0 } inside' "$README"
}

has_vendor_data() { [[ -d $SHARED/data ]]; }

# tests_of_vendor_data BINARY: the names of the tests whose reason for being ignored names ../shared.
tests_of_vendor_data() {
  find "tests/$1" -name '*.rs' -exec awk '
    /#\[ignore = .*\.\.\/shared/ { needs_data = 1 }
    needs_data && match($0, /fn [a-z0-9_]+/) { print substr($0, RSTART + 3, RLENGTH - 3); needs_data = 0 }' {} + | sort
}

# ignored_tests BINARY [ARGUMENT...]: runs its ignored tests. Without vendors' data it leaves out those that read it, and says so:
# in the file $LEFT_OUT, which .ci/run prints at its end, or else at once.
ignored_tests() {
  local names=()
  has_vendor_data || mapfile -t names < <(tests_of_vendor_data "$1")
  cargo test --test "$1" -- --ignored "${names[@]/#/--skip=}" "${@:2}"
  ((${#names[@]} > 0)) || return 0
  {
    echo "Suite $(basename "$0" .sh), for want of vendors' data in ../shared/data, left out:"
    printf '  %s\n' "${names[@]}"
  } | if [[ ${LEFT_OUT-} ]]; then cat >>"$LEFT_OUT"; else cat; fi
}
