#!/bin/bash
# The recorder on real programs: three OpenCL runtimes, and four loaders.
source "$(dirname "$0")/../lib.sh"

debian gcc pocl-opencl-icd ocl-icd-opencl-dev clpeak clblast-tests
conda_forge pocl pocl=7.1
conda_forge intel intel-opencl-rt
conda_forge cuda-opencl cuda-opencl
pypi pyopencl pyopencl==2026.1.2 pytest mako

export GPUSCOPE_TEST_CUDA_LOADER=$TOOLS/cuda-opencl/lib/libOpenCL.so.1
bundled=("$TOOLS"/pyopencl/lib/python3*/site-packages/pyopencl*/.libs/libOpenCL*)
export GPUSCOPE_TEST_LOADERS=$GPUSCOPE_TEST_CUDA_LOADER:$TOOLS/pocl/lib/libOpenCL.so.1:${bundled[0]}

# on VENDORS ARGUMENT...
on() {
  OCL_ICD_VENDORS=$1 cargo test --test record -- --ignored "${@:2}"
}

on /etc/OpenCL/vendors
on "$TOOLS/intel/etc/OpenCL/vendors" --skip on_debian_pocl
LD_LIBRARY_PATH=$TOOLS/cuda-opencl/lib on "$TOOLS/pocl/etc/OpenCL/vendors" --skip on_debian_pocl --skip through_layers
