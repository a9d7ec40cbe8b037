#!/bin/bash
# The fuzzer builds, and no extreme number in a trace, a fixture or a counter file makes a command panic.
source "$(dirname "$0")/../lib.sh"

debian g++
cargo clippy --example fuzz --features fuzz -- -D warnings
for reader in torch rocprof-json rocprof-csv session-fixture machine-fixture ptx definitions panels graphics-definitions results; do
  tests/any_file/fuzz.sh "$reader" sweep
done
