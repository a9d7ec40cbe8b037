#!/bin/bash
# --ops on a real PyTorch, and its layouts against the headers of a release with each.
source "$(dirname "$0")/../lib.sh"

debian gcc g++ pocl-opencl-icd unzip
pypi pip pip
conda_forge pytorch-2.10 "pytorch=2.10.0=cpu_mkl*" python=3.12 pyopencl

# The wheels for macOS have the same headers, at a tenth of the size.
keep_headers() {
  local release folder=$TOOLS/pytorch-headers
  for release in "$@"; do
    "$TOOLS/pip/bin/pip" download -q --no-deps --only-binary=:all: --python-version 3.12 --platform macosx_14_0_arm64 \
      -d "$folder" "torch==$release"
    unzip -q "$folder"/*.whl 'torch/include/*' -d "$folder/$release"
    rm "$folder"/*.whl
  done
}
once pytorch-headers keep_headers 2.8.0 2.16.0

headers=("$TOOLS/pytorch-2.10/include" "$TOOLS"/pytorch-headers/*/torch/include)
GPUSCOPE_TEST_TORCH=$TOOLS/pytorch-2.10/bin/python GPUSCOPE_TEST_TORCH_HEADERS=$(IFS=:; echo "${headers[*]}") \
  OCL_ICD_VENDORS=/etc/OpenCL/vendors/ cargo test --test record -- --ignored operators::
