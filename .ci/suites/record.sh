#!/bin/bash
# The recorder on real programs: three OpenCL runtimes, and four loaders.
source "$(dirname "$0")/../lib.sh"

debian gcc pocl-opencl-icd ocl-icd-opencl-dev clpeak clblast-tests piglit mesa-vulkan-drivers util-linux
conda_forge pocl pocl=7.1
conda_forge intel intel-opencl-rt
conda_forge cuda-opencl cuda-opencl
pypi pyopencl pyopencl==2026.1.2 pytest mako

fetch_pyopencl_tests() {
  "$TOOLS/pyopencl/bin/pip" download -q --no-deps --no-binary pyopencl -d "$TOOLS/pyopencl-source" "pyopencl==$1"
  tar -C "$TOOLS/pyopencl-source" --strip-components 2 -xf "$TOOLS/pyopencl-source/pyopencl-$1.tar.gz" "pyopencl-$1/test"
}
once pyopencl-source fetch_pyopencl_tests 2026.1.2

# The toolkit's own loader, which ignores layers. The environment's `lib` holds another.
cuda=$TOOLS/cuda-opencl/targets/x86_64-linux/lib
bundled=("$TOOLS"/pyopencl/lib/python3*/site-packages/pyopencl/.libs/libOpenCL*)
export PYOPENCL_HOME=${bundled[0]%/.libs/*}
export GPUSCOPE_TEST_CUDA_LOADER=$cuda/libOpenCL.so.1
export GPUSCOPE_TEST_LOADERS=$GPUSCOPE_TEST_CUDA_LOADER:$TOOLS/pocl/lib/libOpenCL.so.1:${bundled[0]}
export GPUSCOPE_TEST_PYTHON=$TOOLS/pyopencl/bin/python
export GPUSCOPE_TEST_PYOPENCL=$TOOLS/pyopencl-source

# on VENDORS ARGUMENT...
on() {
  OCL_ICD_VENDORS=$1/ cargo test --test record -- --ignored --skip gpu:: --skip cupti:: --skip nvml:: --skip python:: --skip operators:: "${@:2}"
}

# conda-forge's runtimes need its C++ library, which Debian's programs would not load.
mkdir -p "$TOOLS/newer-c++"
ln -sf "$TOOLS"/pocl/lib/{libstdc++.so.6,libgcc_s.so.1} "$TOOLS/newer-c++"

on /etc/OpenCL/vendors --skip with_unified_memory --skip on_pocl_7
LD_LIBRARY_PATH=$TOOLS/newer-c++ on "$TOOLS/intel/etc/OpenCL/vendors" --skip signals:: --skip on_debian_pocl --skip on_pocl_7
LD_LIBRARY_PATH=$TOOLS/newer-c++:$cuda on "$TOOLS/pocl/etc/OpenCL/vendors" --skip signals:: --skip on_debian_pocl --skip through_layers
