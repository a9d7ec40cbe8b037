#!/bin/bash
# Each export, checked by the tool that reads it, and a real run of two ranks.
source "$(dirname "$0")/../lib.sh"

debian nodejs python3-venv chromium openmpi-bin gcc pocl-opencl-icd ocl-icd-opencl-dev
# Some builds of Node bring their own npm, and conflict with the Debian package.
command -v npm >/dev/null || debian npm
pypi reading iree-base-runtime==3.14.0 duckdb playwright ruff
once typescript npm install --silent --prefix "$TOOLS/typescript" typescript@5.9

"$TOOLS/reading/bin/ruff" check --no-cache tests/reading
"$TOOLS/typescript/node_modules/.bin/tsc" --allowJs --checkJs --noEmit --strict --noUnusedLocals \
  --target es2024 src/interchange/html/*.js

export CLLOAD=$TOOLS/reading/clload IREE_PROFILE=$TOOLS/reading/bin/iree-profile
export READING_PYTHON=$TOOLS/reading/bin/python OCL_ICD_VENDORS=/etc/OpenCL/vendors
cc -O2 -o "$CLLOAD" "$SHARED/tools/clload.c" -lOpenCL -pthread
# Its first run installs it, which parallel tests must not race to do.
"$SHARED/tools/perfetto-sql" /dev/null "select 1" >/dev/null

cargo test --test reading -- --ignored
