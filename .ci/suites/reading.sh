#!/bin/bash
# Each export, checked by the tool that reads it.
source "$(dirname "$0")/../lib.sh"

debian nodejs python3-venv

cargo test --test reading -- --ignored
