#!/bin/bash
# usage: hip.sh GPUSCOPE [PEER...]
# Prints the instructions that gpuscope, and each peer, add to a HIP launch on the simulated GPU.
# A peer is the path of an HSA tool's library.
#
# HIP's own count moves by some 40 from run to run. So what fails the script is the count inside the
# agent's library, which does not move, and which leaves out its calls into the C library.
# `.ci/suites/hip.sh bench [PEER...]` builds what it needs and runs it.
set -euo pipefail
gpuscope=$1; shift
suite=$GPUSCOPE_HIP_SUITE launches=20000 target=500 most_in_agent=470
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
in_agent=$(callgrind_annotate --threshold=100 --auto=no "$scratch/out" |
  awk -v launches=$launches '/libgpuscope_agent/ { gsub(",", "", $1); sum += $1 } END { printf "%d", sum / launches }')
echo "$in_agent of them are in the agent's library (at most $most_in_agent)"
timed=$("$gpuscope" report "$scratch/run.gscope" --format json | jq '.commands[] | select(.name == "tiny") | .timed')
((timed >= launches && in_agent > 0 && in_agent <= most_in_agent))
