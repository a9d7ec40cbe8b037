#!/bin/bash
# Theoretical occupancy against NVIDIA's calculator and LLVM's figure.
source "$(dirname "$0")/../lib.sh"

debian g++
pypi cuda-occupancy nvidia-cuda-runtime==13.5.* nvidia-cuda-crt==13.5.* nvidia-cuda-cccl==13.3.5.0.6
conda_forge clang-23 clang-23=23.1.3

headers=("$TOOLS"/cuda-occupancy/lib/python3*/site-packages/nvidia/cu13/include)
include_in_tests "${headers[0]}:${headers[0]}/cccl"
export GPUSCOPE_TEST_CLANG=$TOOLS/clang-23/bin/clang-23
ignored_tests occupancy
