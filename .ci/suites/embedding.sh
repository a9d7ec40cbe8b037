#!/bin/bash
# The C package, the examples, plugins, and code objects from a real compiler.
# With --write-headers it only writes include/ afresh.
source "$(dirname "$0")/../lib.sh"

once cbindgen cargo install -q --locked --debug --root "$TOOLS/cbindgen" cbindgen@0.29.4

# header CONFIG SOURCE OUTPUT
header() {
  "$TOOLS/cbindgen/bin/cbindgen" -q --config "$1" "$2" | if [[ $writing ]]; then cat >"$3"; else diff -u "$3" -; fi
}

writing=
[[ ${1-} != --write-headers ]] || writing=yes
header backends/plugin/cbindgen.toml backends/plugin/abi.rs include/gpuscope_plugin.h
header cbindgen.toml src/capi/mod.rs include/gpuscope.h
[[ ! $writing ]] || exit 0

debian gcc g++ make pkg-config valgrind libdrm-dev pocl-opencl-icd ocl-icd-opencl-dev clang-22 clang-tools-22 lld-22 llvm-22
conda_forge rocr rocr-runtime=6.3.3
conda_forge ptxas cuda-nvcc-tools=12.9

cargo clippy --lib --no-default-features --features capi -- -D warnings
RUSTDOCFLAGS="-D warnings" cargo doc --no-deps --no-default-features --features capi,mock

# The example is built against the installed package, and runs after the prefix has moved.
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
install_c_package
cmake=$TOOLS/cargo-c/bin/cmake
"$cmake" -S examples/c -B "$work/build" --log-level=WARNING -DCMAKE_PREFIX_PATH="$C_PREFIX" --install-prefix "$C_PREFIX"
"$cmake" --build "$work/build" --target install
mv "$C_PREFIX" "$work/moved"

target=$(realpath "${CARGO_TARGET_DIR:-target}")
export GPUSCOPE_C_PREFIX=$work/moved GPUSCOPE_EXAMPLES=$target/debug/examples GPUSCOPE_ROCR=$TOOLS/rocr
export GPUSCOPE_PTXAS=$TOOLS/ptxas/bin/ptxas
cargo build --examples
ignored_tests embedding
