#!/bin/bash
# The library and the command type-check for Windows and macOS, and each feature builds alone.
source "$(dirname "$0")/../lib.sh"

for feature in backends record counters code-objects interchange mock; do
  cargo clippy --lib --no-default-features --features "$feature" -- -D warnings
done

targets=(x86_64-pc-windows-msvc aarch64-apple-darwin)
conda_forge cross rust=1.96.0 "${targets[@]/#/rust-std-}"
# There is no C compiler for these targets here, and a check links nothing, so SQLite is not compiled.
export LIBSQLITE3_SYS_USE_PKG_CONFIG=1
for target in "${targets[@]}"; do
  PATH=$TOOLS/cross/bin:$PATH RUSTFLAGS="-D warnings" cargo check --target "$target" --target-dir "$TOOLS/cross-target"
done
