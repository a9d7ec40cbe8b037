#!/bin/bash
# usage: flight.sh GPUSCOPE [SECONDS]
# Prints the memory and the file of `record --last 1s` over a job that does in minutes what others do in days.
# Each of its steps has a new queue and two new range names. Beside it, short processes come and go.
# It fails if a launch is missing, or if the last quarter's peaks are a fifth above the first half's.
set -euo pipefail
gpuscope=$1 seconds=${2:-240}
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cc -O2 -o "$scratch/job" "$(dirname "$0")/../tests/programs/job.c" -lOpenCL -ldl

# shellcheck disable=SC2016 # The inner shell expands them.
NO_ALARM=1 POCL_DEVICES=basic "$gpuscope" record -q --last 1s -o "$scratch/run.gscope" -- sh -c '
  "$0/job" "train:${1}000" >"$0/steps" &
  until [ -s "$0/steps" ]; do "$0/job" ticks:1 && echo >>"$0/processes"; done
  wait' "$scratch" "$seconds" &
recorder=$!

SECONDS=0
while sleep 0.2 && ((SECONDS < seconds)); do
  memory=$(awk '/^RssAnon/ { print $2 }' "/proc/$recorder/status")
  echo "$((SECONDS * 4 / seconds)) $memory $(($(stat -c %s "$scratch/run.gscope") / 1024))"
done >"$scratch/samples"
wait $recorder

steps=$(cat "$scratch/steps") processes=$(wc -l <"$scratch/processes")
timed=$("$gpuscope" report "$scratch/run.gscope" --format json | jq '[.commands[].timed] | add')
echo "$steps steps, $processes short processes, $timed launches timed"
((timed == 4 * steps + processes))
awk 'function grows(peak) { return peak[3] > 1.2 * peak[0] && peak[3] > 1.2 * peak[1] }
  $2 > memory[$1] { memory[$1] = $2 } $3 > file[$1] { file[$1] = $3 }
  END {
    for (i = 0; i < 4; i++) printf "quarter %d: at most %d KiB of memory, %d KiB of file\n", i + 1, memory[i], file[i]
    exit grows(memory) || grows(file)
  }' "$scratch/samples"
