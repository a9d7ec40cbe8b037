#!/bin/bash
# The CUDA collector and the NVML backend against NVIDIA's headers, from each release of CUPTI that is accepted.
source "$(dirname "$0")/../lib.sh"

debian gcc
pypi cuda-headers nvidia-cuda-runtime==13.5.* nvidia-cuda-crt==13.5.* nvidia-nvtx==13.5.* \
  nvidia-nvml-dev==13.5.*

keep_headers() {
  local scratch release package
  scratch=$(mktemp -d)
  mkdir -p "$TOOLS/cupti"
  for release in "$@"; do
    package=nvidia-cuda-cupti
    if [[ $release == 12.* ]]; then package+=-cu12; fi
    "$TOOLS/cuda-headers/bin/pip" install -q --no-cache-dir --no-deps --target "$scratch/$release" "$package==$release"
    mv "$scratch/$release"/nvidia/*/include "$TOOLS/cupti/$release"
  done
  rm -r "$scratch"
}
once cupti keep_headers 12.0.146 12.1.105 12.2.142 12.3.101 12.4.127 12.5.82 12.6.80 12.8.90 12.9.19 12.9.79 \
  13.0.85 13.1.115 13.2.86 13.3.75 13.4.92 13.5.76

# Two builds of the driver's library, which differ in how their entry points are laid out.
for release in 12.9.1 13.2.0; do
  conda_forge "cuda-driver-$release" "cuda-compat=$release"
done

headers=("$TOOLS"/cuda-headers/lib/python3*/site-packages/nvidia/cu13/include)
export GPUSCOPE_TEST_DRIVERS=$TOOLS/cuda-driver-12.9.1:$TOOLS/cuda-driver-13.2.0
include_in_tests "${headers[0]}"
GPUSCOPE_TEST_CUPTI=$TOOLS/cupti cargo test --test record -- --ignored cupti:: nvml::
