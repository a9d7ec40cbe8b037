#!/bin/bash
# The example on wgpu: a run on Mesa's lavapipe, and the snapshot of its fixture.
source "$(dirname "$0")/../lib.sh"

debian mesa-vulkan-drivers libvulkan1

CARGO_TARGET_DIR=$(realpath -m "${CARGO_TARGET_DIR:-target}")/wgpu
export CARGO_TARGET_DIR WGPU_ADAPTER_NAME=llvmpipe
cd examples/wgpu
cargo fmt --check
cargo clippy --all-targets -- -D warnings
cargo test -- --include-ignored

added=$(grep -c '// +$' frames.rs)
echo "Profiling adds $added lines, of at most 25"
((added <= 25))
