#!/bin/bash
# Times a dispatch and a zone from Rust and from C, beside a GPU zone of Tracy's. It needs a C++ compiler.
# shellcheck source=../.ci/lib.sh
source "$(dirname "$0")/../.ci/lib.sh"

tracy=$(realpath -m "${CARGO_TARGET_DIR:-target}")/tracy
cargo build -q --release --locked --examples --manifest-path benches/embedding/tracy/Cargo.toml --target-dir "$tracy"
install_c_package
GPUSCOPE_C_PREFIX=$C_PREFIX GPUSCOPE_TRACY_ZONES=$tracy/release/examples/tracy-zones \
  cargo bench -q --no-default-features --features backends --bench embedding -- --noplot "$@"
