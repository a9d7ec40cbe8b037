#!/bin/bash
# HIP and HSA programs, with AMD's real runtimes on a simulated GPU.
#
#   hip.sh                   the tests and the benchmark
#   hip.sh bench [PEER...]   the benchmark alone
#   hip.sh capture           writes the fixture that `cargo test` replays
source "$(dirname "$0")/../lib.sh"

debian gcc g++ libc6-dev linux-libc-dev libdrm-dev libdrm-amdgpu1 libelf1 libnuma1 libllvm15 valgrind jq
conda_forge hip-6.3.3 hip-runtime-amd=6.3.3
conda_forge hip-6.0.2 hip-runtime-amd=6.0.2
conda_forge clang-19 clangxx=19.1.7 clang-tools=19.1.7 lld=19.1.7
pypi iree iree-base-runtime==3.14.* iree-base-compiler==3.14.*

# They are not installed, because an HSA runtime on the library path changes what other tests see.
unpack_debian() {
  local folder=$TOOLS/hip-5.2.3 package
  mkdir -p "$folder"
  apt-get update -q
  (cd "$folder" && apt-get download -q "$@")
  for package in "$folder"/*.deb; do dpkg -x "$package" "$folder" && rm "$package"; done
  ln -s usr/lib/x86_64-linux-gnu "$folder/lib"
  ln -s usr/include "$folder/include"
}
once hip-5.2.3 unpack_debian libamdhip64-5 libamd-comgr2 libhsa-runtime64-1 libhsa-runtime-dev libhsakmt1 librocrand1

suite=$PWD/target/hip-suite rigs=$PWD/tests/rigs/hip
export GPUSCOPE_HIP_SUITE=$suite
rm -rf "$suite"
mkdir -p "$suite/include"

"$rigs/make-topology" "$suite/synthetic"
if has_vendor_data; then
  for machine in mi210-2hives-8 mi300x-cpx-63 phoenix-apu; do
    tar -xzf "$SHARED/data/amd/kfd/$machine.tar.gz" -C "$suite"
  done
  chmod -R u+w "$suite"
fi

build() {
  local version
  local hip=("$TOOLS/clang-19/bin/clang++" -x hip -mcode-object-version=4 -nogpuinc -nogpulib -fhip-new-launch-api -O2)
  ln -s /usr/include/libdrm include/drm
  cc -O1 -shared -fPIC -Iinclude -Iinclude/drm -o fakekfd.so "$rigs/../fakekfd.c" -ldl
  cc -O2 -shared -fPIC -Wl,-soname,libroctx64.so -o libroctx64.so "$rigs/roctx.c"
  cc -O2 -shared -fPIC -o librocprofiler-sdk-roctx.so "$rigs/roctx-sdk.c"
  "${hip[@]}" --offload-arch={gfx90a,gfx942,gfx1103} -fPIC -c "$rigs/hipload.hip" -o hipload.o
  "${hip[@]}" --offload-arch=gfx90a --cuda-device-only --no-gpu-bundle-output -c "$rigs/hipload.hip" -o hipload.hsaco
  for version in 6.3.3 6.0.2 5.2.3; do
    ln -s "$TOOLS/hip-$version" $version
    c++ hipload.o $version/lib/libamdhip64.so.[56] -L$version/lib -Wl,-rpath-link,$version/lib -o hipload-$version
  done
  # Its calls go through slots that are read-only by the time that it runs.
  c++ hipload.o 6.3.3/lib/libamdhip64.so.6 -L6.3.3/lib -Wl,-rpath-link,6.3.3/lib,-z,relro,-z,now -o hipload-hardened

  local hsa=(-I6.3.3/include "$rigs/hsaload.c" libroctx64.so 6.3.3/lib/libhsa-runtime64.so.1)
  cc -O1 -o hsaload "${hsa[@]}" -Wl,-rpath-link,6.3.3/lib
  # The same program, inside a library that has the name of AMD's OpenCL.
  cc -O1 -shared -fPIC -o libamdocl64.so "${hsa[@]}"
  cc -o as-opencl -L. -lamdocl64 -Wl,-rpath-link,.:6.3.3/lib
  c++ -O1 -shared -fPIC -Wl,-z,nodelete -I6.3.3/include/hsa -o tool.so "$rigs/tool.cpp"
  cc -o random "$rigs/random.c" 5.2.3/lib/{librocrand.so.1,libamdhip64.so.5} -Wl,-rpath-link,5.2.3/lib
  ln -s "$TOOLS/iree" iree
  iree/bin/iree-compile --iree-hal-target-device=hip --iree-rocm-target=gfx90a "$rigs/square.mlir" -o square.vmfb
}
(cd "$suite" && build)

cargo build
gpuscope=${CARGO_TARGET_DIR:-$PWD/target}/debug/gpuscope

on_rig() { LD_PRELOAD="$suite/fakekfd.so $suite/libroctx64.so" FAKEKFD_TOPOLOGY=$suite/synthetic FAKEKFD_PPM=20 "$@"; }

capture() {
  local fixture=fixtures/amd/hipload-simulated.jsonl
  LD_LIBRARY_PATH=$suite/6.3.3/lib on_rig "$gpuscope" record -o "$suite/run.gscope" --capture $fixture -- \
    "$suite/hipload-6.3.3" brief
  sed -i '1s/"on":"[^"]*"/"on":"a simulated GPU, under the real HIP 6.3.3: the machine and all times are invented"/' $fixture
}

case ${1:-} in
  capture) capture ;;
  bench) benches/hip.sh "$gpuscope" "${@:2}" ;;
  *)
    ignored_tests hip
    ROCM_PATH=$suite/6.3.3 CLANG=$TOOLS/clang-19/bin/clang++ TARGET=gfx90a \
      on_rig "$rigs/check-this-gpu" "$suite/owners.jsonl"
    benches/hip.sh "$gpuscope"
    ;;
esac
