#!/bin/bash
# usage: hip.sh GPUSCOPE [PEER...]
# Prints the instructions that gpuscope, and each peer, add to a HIP launch on the simulated GPU, and
# fails if gpuscope misses its target. A peer is the path of an HSA tool's library.
# `.ci/suites/hip.sh bench [PEER...]` builds what it needs and runs it.
set -euo pipefail
gpuscope=$1; shift
suite=$GPUSCOPE_HIP_SUITE launches=20000 target=500
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# Counts the launching thread alone, inside hipload's function `measured`.
instructions() {
  if ! (cd "$scratch" && LD_LIBRARY_PATH=$suite/6.3.3/lib LD_PRELOAD=$suite/fakekfd.so \
    FAKEKFD_TOPOLOGY=$suite/synthetic ROCR_VISIBLE_DEVICES=0 "$@" valgrind --tool=callgrind --fair-sched=yes \
    --toggle-collect=measured --callgrind-out-file=out "$suite/hipload-6.3.3" bench $launches) >"$scratch/log" 2>&1; then
    cat "$scratch/log" >&2
    return 1
  fi
  awk -v launches=$launches '/^totals/ { printf "%d\n", $2 / launches }' "$scratch/out"
}

bare=$(instructions env)
echo "bare: $bare instructions a launch"
for peer in "$@"; do
  traced=$(instructions env HSA_TOOLS_LIB="$peer")
  echo "$(basename "$peer") adds $((traced - bare))"
done
traced=$(instructions "$gpuscope" record -o run.gscope --)
echo "gpuscope adds $((traced - bare)) (target $target)"
timed=$("$gpuscope" report "$scratch/run.gscope" --format json | jq '.commands[] | select(.name == "tiny") | .timed')
((timed >= launches && traced - bare <= target))
