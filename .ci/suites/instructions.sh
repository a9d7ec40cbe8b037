#!/bin/bash
# The hot paths' instruction counts, which a busy machine cannot raise. docs/performance.md says why.
source "$(dirname "$0")/../lib.sh"

if [[ $(uname -m) != x86_64 ]]; then
  echo "The limits on instructions are for x86-64, so none was checked."
  exit 0
fi

debian gcc python3 valgrind ocl-icd-opencl-dev
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
target=$(realpath -m "${CARGO_TARGET_DIR:-target}")
failed=0

# at_most LIMIT NAME COUNT. A count under half the limit means that the work was not measured.
at_most() {
  echo "$2: $3 instructions, of at most $1"
  (($3 <= $1 && 2 * $3 > $1)) || failed=1
}

# The agent is always built optimised, so a debug recorder will do.
cargo build -q --bin gpuscope
cc -O2 -o "$work/clload" tests/rigs/clload.c -lOpenCL -pthread
cc -O2 -shared -fPIC -o "$work/stand_in.so" tests/programs/stand_in_opencl.c
echo "$work/stand_in.so" >"$work/stand_in.icd"
cc -O2 -shared -fPIC -o "$work/clload.so" tests/rigs/clload.c -lOpenCL -pthread

# added_by PROGRAM
added_by() {
  CLLOAD_LIBRARY=$work/clload.so OCL_ICD_VENDORS=$work/ LAUNCHES=41000 tests/rigs/added-instructions "$1" \
    "$target/debug/gpuscope" record -q -o "$work/run.gscope" --
}
launch=$(added_by "$work/clload")
at_most 575 "An OpenCL launch" "$launch"
from_python=$(added_by tests/rigs/clload-from-python)
at_most 1500 "Its stack of 30 Python frames" $((from_python - launch))

cargo rustc -q --release --lib --no-default-features --features capi --crate-type rlib,cdylib
rustc -O --edition 2024 -o "$work/from_rust" tests/rigs/dispatch.rs \
  --extern gpuscope="$target/release/libgpuscope.rlib" -L "$target/release/deps"
cc -O2 -Iinclude -o "$work/from_c" tests/rigs/dispatch.c "$target/release/libgpuscope.so"

# total PROGRAM COUNT
total() {
  valgrind -q --tool=callgrind --collect-atstart=no --toggle-collect=work --callgrind-out-file="$work/out" "$@" &&
    awk '/^totals/ {print $2}' "$work/out"
}

# dispatch_at_most LIMIT NAME PROGRAM
dispatch_at_most() {
  local short long
  short=$(total "$3" 1000)
  long=$(total "$3" 11000)
  at_most "$1" "$2" $(((long - short) / 10000))
}

dispatch_at_most 78 "A dispatch from Rust" "$work/from_rust"
dispatch_at_most 193 "A dispatch from C" "$work/from_c"
exit "$failed"
